// Stands in for cuda/address_ptx.cuh.
#pragma once

template <class T> const T* settled(const T* pointer) { return pointer; }
