// Calls into a CUDA library. Python has opened the handle and found the functions, so nothing here knows the library.
#pragma once
#include "memory.h"

enum { MOST_CALL_ARGUMENTS = 4 };

// A plan's program has one of these for each step that calls a library.
typedef struct Handle {
  Word is_locked, close, value, workspace_bytes;
} Handle;

// Every argument is an integer or an address, and every 64-bit calling convention ignores spare ones.
static int call_with(Word function, const Word arguments[MOST_CALL_ARGUMENTS]) {
  return ((int (*)(Word, Word, Word, Word))function)(arguments[0], arguments[1], arguments[2], arguments[3]);
}

static void close_handle(const Handle* handle) {
  const Word arguments[MOST_CALL_ARGUMENTS] = {handle->value, 0, 0, 0};
  call_with(handle->close, arguments);
}

static Status* library_status(int error) {
  char text[] = "a CUDA library gave the error 00";
  text[sizeof text - 3] += (unsigned)error / 10 % 10, text[sizeof text - 2] += (unsigned)error % 10;
  return error ? CreateStatus(ORT_FAIL, text) : 0;
}

// The calls give the handle a stream and a workspace and then use it, so no other thread may come between them.
static Status* make_calls(Handle* handle, const Word* slots, const Word** cursor) {
  const Word* at = *cursor;
  int error = 0;
  lock(&handle->is_locked);
  for (Word calls = *at++; calls && !error; --calls) {
    Word arguments[MOST_CALL_ARGUMENTS];
    const Word function = *at++;
    // An argument says whether it is a slot, and then has that slot's number or its own value.
    for (int i = 0; i < MOST_CALL_ARGUMENTS; ++i, at += 2) arguments[i] = at[0] ? slots[at[1]] : at[1];
    error = call_with(function, arguments);
  }
  unlock(&handle->is_locked);
  *cursor = at;
  return library_status(error);
}
