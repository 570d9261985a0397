// BitwiseNot, up to schema version 18.
struct BitwiseNotFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return static_cast<T>(~x);
  }
};
