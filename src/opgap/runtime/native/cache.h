// Each node keeps its latest plans. A plan that is dropped lives on until the last thread has finished with it.
#pragma once
#include "calls.h"

enum { PLANS_KEPT = 256 };

// The size of each input follows the handles. encoding.py has the rest.
typedef struct Program {
  Word output_count, buffer_count, step_count, handle_count;
  Handle handles[];
} Program;

typedef struct Plan {
  struct Plan* next;
  int users;        // The cache counts as one.
  int is_captured;  // A CUDA graph reads the tables of its handles, so the plan stays for as long as its node.
  Program* program;
  size_t key_count;
  Word hash, key[];
} Plan;

typedef struct Cache {
  Plan* first;  // The plans are in the order of their last use.
  char is_locked;
} Cache;

static Word hash_of(const List* key) {
  Word hash = key->count;
  for (size_t i = 0; i < key->count; ++i) hash = (hash ^ key->words[i]) * 0x100000001b3;
  return hash;
}

static int has_key(const Plan* plan, const List* key, Word hash) {
  if (plan->hash != hash || plan->key_count != key->count) return 0;
  for (size_t i = 0; i < key->count; ++i) {
    if (plan->key[i] != key->words[i]) return 0;
  }
  return 1;
}

static void let_go(Plan* plan) {
  if (!plan || __atomic_sub_fetch(&plan->users, 1, __ATOMIC_ACQ_REL)) return;
  for (Word i = 0; i < plan->program->handle_count; ++i) close_handle(plan->program->handles + i);
  release(plan->program), release(plan);
}

// Returns null, or a plan that the caller must let go.
static Plan* find_plan(Cache* cache, const List* key) {
  const Word hash = hash_of(key);
  lock(&cache->is_locked);
  Plan** link = &cache->first;
  while (*link && !has_key(*link, key, hash)) link = &(*link)->next;
  Plan* const plan = *link;
  if (plan) {
    *link = plan->next;
    plan->next = cache->first;
    cache->first = plan;
    __atomic_add_fetch(&plan->users, 1, __ATOMIC_RELAXED);
  }
  unlock(&cache->is_locked);
  return plan;
}

// Takes over the program, and returns a plan that the caller must let go.
static Plan* add_plan(Cache* cache, const List* key, Program* program) {
  Plan* const plan = allocate(sizeof(Plan) + key->count * sizeof(Word));
  plan->users = 2, plan->is_captured = 0, plan->program = program;
  plan->key_count = key->count, plan->hash = hash_of(key);
  copy_bytes(plan->key, key->words, key->count * sizeof(Word));
  lock(&cache->is_locked);
  plan->next = cache->first;
  cache->first = plan;
  Plan** link = &cache->first;
  for (int kept = 0; *link && kept < PLANS_KEPT; ++kept) link = &(*link)->next;
  while (*link && __atomic_load_n(&(*link)->is_captured, __ATOMIC_RELAXED)) link = &(*link)->next;
  Plan* const oldest = *link;
  if (oldest) *link = oldest->next;
  unlock(&cache->is_locked);
  let_go(oldest);
  return plan;
}

static void clear_cache(Cache* cache) {
  while (cache->first) {
    Plan* const plan = cache->first;
    cache->first = plan->next;
    let_go(plan);
  }
}
