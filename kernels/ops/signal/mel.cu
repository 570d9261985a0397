// Each column of MelWeightMatrix is a triangle, whose three corners are evenly spaced in mels and lie on whole bins.
#include "fractions.cuh"

struct MelParams {
  uint64_t count;
  Extent bands;
  double lowest_mel, mel_step, dft_length, sample_rate;

  __device__ double Corner(double number) const {
    const double hertz = 700 * (pow(10.0, (lowest_mel + mel_step * number) / 2595) - 1);
    return floor((dft_length + 1) * hertz / sample_rate);
  }
};

template <typename T, typename Index>
__global__ void MelKernel(WordOf<T>* y, const MelParams params) {
  const Index position = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (position >= static_cast<Index>(params.count)) return;
  Index bin = position;
  const double band = params.bands.Take(bin), peak = params.Corner(band + 1);
  const double foot = params.Corner(bin < peak ? band : band + 2);
  const double weight = bin == peak ? 1 : foot == peak ? 0
                                                       : (bin - foot) / (peak - foot);
  __stwb(y + position, EncodeFraction<T>(weight > 0 ? weight : 0));
}
