// All that a kernel needs of the GPU. The tests' emulator has a file of this name too.
#pragma once

#define DEVICE __device__ __forceinline__
#define TABLE __device__ const int
#if CLUSTER > 1
#define KERNEL \
  extern "C" __global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(THREADS, 1)
#else
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1)
#endif

DEVICE int thread_index() { return threadIdx.x; }
DEVICE int block_index() { return blockIdx.x; }
DEVICE float infinity() { return __int_as_float(0x7f800000); }
DEVICE void sync_block() { __syncthreads(); }

// The `value` of another lane. The whole warp must ask at once.
DEVICE float value_in_lane(float value, int lane) { return __shfl_sync(~0u, value, lane); }

DEVICE float* shared_memory() {
  extern __shared__ __align__(16) float shared[];
  return shared;
}

DEVICE unsigned shared_address(const float* place) {
  return static_cast<unsigned>(__cvta_generic_to_shared(place));
}

// A copy from global to shared memory, which has landed once its group has been waited for.
template <int FLOATS>
DEVICE void start_copy(float* to, const float* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "n"(4 * FLOATS)
               : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the latest `PENDING`.
template <int PENDING>
DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#if CLUSTER > 1
DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

// Stores at the same place of the shared memory of the cluster's block `rank`.
DEVICE void store_in_block(int rank, float* place, float value) {
  unsigned there;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(shared_address(place)), "r"(rank));
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(there), "f"(value) : "memory");
}
#else
DEVICE void sync_cluster() { sync_block(); }
DEVICE void store_in_block(int, float* place, float value) { *place = value; }
#endif
