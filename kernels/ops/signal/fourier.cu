// One kernel does all that cuFFT does not, in one pass before it and one after: it frames, windows, pads, scales,
// converts, transposes, and mirrors the half of a real signal's spectrum that cuFFT leaves out.
#include "common.cuh"

constexpr int kSignalPartsPerThread = 8;  // A real number has one part, and a complex number has two.

// The steps count whole numbers. A row is a position along `outer` and `frame`, and a column one along the others.
struct SignalStrides {
  int64_t outer, frame, sample, inner;
};

struct SignalParams {
  uint64_t rows, first_column, end_column;
  Extent lanes;  // This many threads share a row.
  Extent frames, inner;
  SignalStrides target, source;
  uint64_t length;     // This is the length of the transform.
  uint64_t available;  // The source has this many samples. Later ones are zeros, or else are mirrored.
  uint64_t mirrors, conjugates;
  uint64_t has_real_ends;  // A real signal's spectrum has no imaginary part in bin 0, nor at half of its length.
  double scale;
};

template <typename To, typename From, int Parts, typename Index>
__global__ void SignalKernel(WordOf<To>* target, const WordOf<From>* source, const WordOf<From>* window,
                             const SignalParams params) {
  using Value = ValueOf<From>;
  constexpr int kNumbers = kSignalPartsPerThread / Parts;
  Index outer = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  const Index first = params.lanes.Take(outer) + static_cast<Index>(params.first_column);
  if (outer >= static_cast<Index>(params.rows)) return;
  const Index frame = params.frames.Take(outer), lanes = static_cast<Index>(params.lanes.size);
  const Index length = static_cast<Index>(params.length), available = static_cast<Index>(params.available);
  const Index end = static_cast<Index>(params.end_column);
  const auto offset = [=](const SignalStrides& strides, Index sample, Index inner) {
    return Parts * (outer * static_cast<Index>(strides.outer) + frame * static_cast<Index>(strides.frame) +
                    sample * static_cast<Index>(strides.sample) + inner * static_cast<Index>(strides.inner));
  };

  Pack<WordOf<From>, Parts> numbers[kNumbers] = {};
  WordOf<From> weights[kNumbers] = {};
#pragma unroll
  for (int j = 0; j < kNumbers; ++j) {
    const Index column = first + j * lanes;
    Index sample = column;
    const Index inner = params.inner.Take(sample);
    if (Parts == 2 && params.mirrors && sample >= available) sample = length - sample;
    if (column < end && sample < available) {
      numbers[j] = LoadPack<Parts>(source + offset(params.source, sample, inner));
      if (window) weights[j] = __ldg(window + sample);
    }
  }
#pragma unroll
  for (int j = 0; j < kNumbers; ++j) {
    Index sample = first + j * lanes;
    if (sample >= end) return;
    const Index inner = params.inner.Take(sample);
    const Value weight = window ? Decode<From>(weights[j]) : static_cast<Value>(params.scale);
    Pack<WordOf<To>, Parts> result;
    result.at[0] = Encode<To>(Decode<From>(numbers[j].at[0]) * weight);
    if constexpr (Parts == 2) {
      const bool is_conjugate = (params.mirrors && sample >= available) != (params.conjugates != 0);
      const bool is_real = params.has_real_ends && (sample == 0 || sample == length - sample);
      result.at[1] = Encode<To>(is_real ? 0 : Decode<From>(numbers[j].at[1]) * (is_conjugate ? -weight : weight));
    }
    StorePack(target + offset(params.target, sample, inner), result);
  }
}
