// ThresholdedRelu, up to schema version 22.
struct ThresholdedReluFunction {
  float alpha;

  template <typename T>
  __device__ T operator()(T x) const {
    return x > alpha ? x : T(0);
  }
};
