// Launches a compiled kernel on XLA's stream. It builds with no header or library of CUDA's.
#include <dlfcn.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace lstm_jax {
namespace {

namespace ffi = xla::ffi;

// The functions of the driver that are used here, as cuda.h declares them. Handles are pointers.
struct Driver {
  int (*cuGetErrorString)(int error, const char** text);
  int (*cuStreamGetCtx)(void* stream, void** context);
  int (*cuCtxPushCurrent_v2)(void* context);
  int (*cuCtxPopCurrent_v2)(void** context);
  int (*cuModuleLoadData)(void** module, const void* image);
  int (*cuModuleGetFunction)(void** function, void* module, const char* name);
  int (*cuFuncSetAttribute)(void* function, int attribute, int value);
  int (*cuLaunchKernel)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        void* stream, void** arguments, void** extra);
} driver;

constexpr int kMaxDynamicSharedBytes = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

void check(const char* function, int error) {
  if (!error) return;
  const char* text = nullptr;
  driver.cuGetErrorString(error, &text);
  throw std::runtime_error(std::string(function) + ": " + (text ? text : std::to_string(error)));
}

#define CALL(function, ...) check(#function, driver.function(__VA_ARGS__))

// Makes the stream's context this thread's, for as long as it lives.
struct Entered {
  void* context;

  explicit Entered(void* stream) {
    CALL(cuStreamGetCtx, stream, &context);
    CALL(cuCtxPushCurrent_v2, context);
  }
  ~Entered() { driver.cuCtxPopCurrent_v2(&context); }
};

// Loads a kernel once on each device, and lets it have the most shared memory that it may need.
void* loaded(void* context, std::string_view image, std::string_view digest, int shared_limit) {
  static std::mutex mutex;
  static std::map<std::pair<void*, std::string>, void*> functions;
  const std::lock_guard lock(mutex);
  void*& known = functions[{context, std::string(digest)}];
  if (!known) {
    void *module, *function;
    const std::string aligned(image);
    CALL(cuModuleLoadData, &module, aligned.c_str());
    CALL(cuModuleGetFunction, &function, module, "recurrence");
    CALL(cuFuncSetAttribute, function, kMaxDynamicSharedBytes, shared_limit);
    known = function;
  }
  return known;
}

ffi::Error launch(void* stream, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
                  std::string_view image, std::string_view digest, int32_t blocks, int32_t threads,
                  int32_t shared_bytes, int32_t shared_limit, int32_t rows, int32_t steps,
                  int32_t rows_per_block) try {
  if (!driver.cuLaunchKernel) throw std::runtime_error("the CUDA driver has not been loaded");
  std::vector<void*> buffers, arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    buffers.push_back(inputs.get<ffi::AnyBuffer>(i).value().untyped_data());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    buffers.push_back(outputs.get<ffi::AnyBuffer>(i).value()->untyped_data());
  }
  for (void*& buffer : buffers) arguments.push_back(&buffer);
  arguments.insert(arguments.end(), {&rows, &steps, &rows_per_block});

  const Entered entered(stream);
  void* function = loaded(entered.context, image, digest, shared_limit);
  CALL(cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
       arguments.data(), nullptr);
  return ffi::Error::Success();
} catch (const std::exception& error) {
  return ffi::Error::Internal(std::string("lstm_jax CUDA kernel: ") + error.what());
}

template <typename Binding>
auto with_operands(Binding binding) {
  return std::move(binding)
      .RemainingArgs()
      .RemainingRets()
      .template Attr<std::string_view>("image")
      .template Attr<std::string_view>("digest")
      .template Attr<int32_t>("blocks")
      .template Attr<int32_t>("threads")
      .template Attr<int32_t>("shared_bytes")
      .template Attr<int32_t>("shared_limit")
      .template Attr<int32_t>("rows")
      .template Attr<int32_t>("steps")
      .template Attr<int32_t>("rows_per_block");
}

constexpr auto launch_without_stream = [](auto... operands) {
  return launch(nullptr, operands...);
};

}  // namespace
}  // namespace lstm_jax

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    lstm_jax_launch_on_cuda, lstm_jax::launch,
    lstm_jax::with_operands(xla::ffi::Ffi::Bind().Ctx<xla::ffi::PlatformStream<void*>>()));

// For an emulated driver, since a CPU has no stream.
XLA_FFI_DEFINE_HANDLER_SYMBOL(lstm_jax_launch_on_cpu, lstm_jax::launch_without_stream,
                              lstm_jax::with_operands(xla::ffi::Ffi::Bind()));

// Takes the driver's functions from an open library. Returns the name of one that it lacks, or
// null.
extern "C" const char* lstm_jax_use_driver(void* library) {
  lstm_jax::Driver found;
#define FIND(name) \
  if (!(found.name = reinterpret_cast<decltype(found.name)>(dlsym(library, #name)))) return #name
  FIND(cuGetErrorString);
  FIND(cuStreamGetCtx);
  FIND(cuCtxPushCurrent_v2);
  FIND(cuCtxPopCurrent_v2);
  FIND(cuModuleLoadData);
  FIND(cuModuleGetFunction);
  FIND(cuFuncSetAttribute);
  FIND(cuLaunchKernel);
  lstm_jax::driver = found;
  return nullptr;
}

#pragma GCC visibility pop
