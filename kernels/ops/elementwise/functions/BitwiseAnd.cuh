// BitwiseAnd, up to schema version 18.
struct BitwiseAndFunction {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return static_cast<T>(a & b);
  }
};
