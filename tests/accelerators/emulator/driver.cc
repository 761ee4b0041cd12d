// A CUDA driver that runs kernels on the CPU, with a fibre for each thread. An image is the path of
// a shared library. It is as awkward as a GPU may be, so that a missing barrier gives wrong
// numbers: threads run in a shuffled order, those that pass a barrier run on while all others wait,
// and a copy spoils its destination at once but lands only when it is waited for.
#undef _FORTIFY_SOURCE  // Which forbids jumping between stacks.
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <mutex>
#include <random>
#include <vector>

#include "fibre.h"

namespace {

constexpr int kWarp = 32, kStack = 1 << 16, kMostThreads = 8 * 256, kDefaultSharedBytes = 48 << 10;
enum Error { kNone, kNoImage, kInvalidLaunch, kBadAddress, kDeadlock, kNoContext };
const char* const kMessages[] = {"no error",    "no such image", "invalid launch",
                                 "bad address", "deadlock",      "no current context"};

struct Copy {
  float* to;
  const float* from;
  int floats;
};

struct Fibre {
  jmp_buf resume;
  int thread, rank, shuffles = 0;
  bool started = false;
  float offered[2];
  std::deque<std::vector<Copy>> copies{1};
};

struct Function {
  const Module* module;
  unsigned shared_limit = kDefaultSharedBytes;
};

// The state of the cluster that is running.
const Module* module;
void** arguments;
int first_block, unfinished, error;
size_t shared_floats;
std::vector<Fibre> fibres;
std::vector<std::vector<float>> memories;
std::vector<std::vector<Fibre*>> at_warp, at_block;
std::vector<Fibre*> at_cluster, ready;
Fibre* self;
jmp_buf scheduler;
std::mt19937 random_bits;
unsigned seed;
thread_local int contexts;

// Shuffles the waiting fibres, keeps each block's together, and has them run next.
void release(std::vector<Fibre*>& waiting) {
  std::shuffle(waiting.begin(), waiting.end(), random_bits);
  const int twist = random_bits() % module->cluster;
  std::stable_sort(waiting.begin(), waiting.end(),
                   [&](Fibre* a, Fibre* b) { return (a->rank ^ twist) < (b->rank ^ twist); });
  ready.insert(ready.end(), waiting.begin(), waiting.end());
  waiting.clear();
}

void meet(std::vector<Fibre*>& waiting, size_t count) {
  waiting.push_back(self);
  if (waiting.size() == count) release(waiting);
  if (!_setjmp(self->resume)) _longjmp(scheduler, 1);
}

bool is_shared(const float* place, int floats) {
  const float* start = shared_memory();
  if (place < start || place + floats > start + shared_floats) error = kBadAddress;
  return !error;
}

void start(Fibre* fibre) {
  static char* const stacks =
      static_cast<char*>(mmap(nullptr, size_t(kStack) * kMostThreads, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks + (fibre - fibres.data()) * kStack;
  context.uc_stack.ss_size = kStack;
  makecontext(&context, [] { module->run(arguments), --unfinished, _longjmp(scheduler, 1); }, 0);
  fibre->started = true;
  setcontext(&context);
}

void run_cluster() {
  const int threads = module->threads, cluster = module->cluster;
  // As much again lies beyond the end, to show a stray store and to spoil a stray load.
  memories.assign(cluster, std::vector<float>(2 * shared_floats, NAN));
  fibres.assign(unfinished = threads * cluster, {});
  at_warp.assign(unfinished / kWarp, {});
  at_block.assign(cluster, {});
  at_cluster.clear();
  ready.clear();
  for (int i = 0; i < unfinished; ++i) {
    fibres[i].thread = i % threads, fibres[i].rank = i / threads;
    at_cluster.push_back(&fibres[i]);
  }
  release(at_cluster);
  _setjmp(scheduler);
  if (!ready.empty()) {
    self = ready.back();
    ready.pop_back();
    self->started ? _longjmp(self->resume, 1) : start(self);
  }
  if (unfinished) error = kDeadlock;
  for (const auto& memory : memories) {
    const auto is_nan = [](float value) { return std::isnan(value); };
    if (!std::all_of(memory.begin() + shared_floats, memory.end(), is_nan)) error = kBadAddress;
  }
}

}  // namespace

int thread_index() { return self->thread; }
int block_index() { return first_block + self->rank; }
float* shared_memory() { return memories[self->rank].data(); }
void sync_block() { meet(at_block[self->rank], module->threads); }
void sync_cluster() { meet(at_cluster, module->threads * module->cluster); }
void commit_copies() { self->copies.emplace_back(); }

float value_in_lane(float value, int lane) {
  const int warp = (self - fibres.data()) / kWarp, turn = self->shuffles++ % 2;
  self->offered[turn] = value;
  meet(at_warp[warp], kWarp);
  return fibres[warp * kWarp + lane % kWarp].offered[turn];
}

void store_in_block(int rank, float* place, float value) {
  if (is_shared(place, 1)) memories.at(rank)[place - shared_memory()] = value;
}

void queue_copy(float* to, const float* from, int floats) {
  if ((uintptr_t(to) | uintptr_t(from)) % (4 * floats)) error = kBadAddress;
  if (!is_shared(to, floats)) return;
  std::fill_n(to, floats, NAN);
  self->copies.back().push_back({to, from, floats});
}

void land_copies(int pending) {
  for (; int(self->copies.size()) > pending + 1; self->copies.pop_front()) {
    for (const Copy& copy : self->copies.front()) std::copy_n(copy.from, copy.floats, copy.to);
  }
}

extern "C" {

void emulator_shuffle(unsigned order) { seed = order; }

int cuGetErrorString(int code, const char** text) { return *text = kMessages[code], kNone; }
int cuStreamGetCtx(void*, void** context) { return *context = &seed, kNone; }
int cuCtxPushCurrent_v2(void*) { return ++contexts, kNone; }
int cuCtxPopCurrent_v2(void**) { return --contexts, kNone; }

int cuModuleLoadData(void** library, const void* image) {
  if (!contexts) return kNoContext;
  return (*library = dlopen(static_cast<const char*>(image), RTLD_NOW)) ? kNone : kNoImage;
}

int cuModuleGetFunction(Function** function, void* library, const char*) {
  *function = new Function{static_cast<const Module*>(dlsym(library, "module"))};
  return kNone;
}

int cuFuncSetAttribute(Function* function, int attribute, int value) {
  if (attribute == 8) function->shared_limit = value;
  return kNone;
}

int cuLaunchKernel(Function* function, int blocks, int, int, int threads, int, int,
                   unsigned shared_bytes, void*, void** given, void**) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  module = function->module, arguments = given, shared_floats = shared_bytes / 4, error = kNone;
  if (blocks < 1 || blocks % module->cluster || threads != module->threads ||
      shared_bytes > function->shared_limit) {
    return kInvalidLaunch;
  }
  random_bits.seed(seed);
  for (first_block = 0; first_block < blocks && !error; first_block += module->cluster) {
    run_cluster();
  }
  return error;
}
}
