// The integers and bool, as formats like those of floats.cuh.
#pragma once

#include "words.cuh"

template <class T> struct Whole {
  using Word = T;
  __device__ static T value(T word) { return word; }
  __device__ static T word(T value) { return value; }
};

struct Bool {
  using Word = u8;
  __device__ static bool value(u8 word) { return word; }
  __device__ static u8 word(bool value) { return value; }
};
