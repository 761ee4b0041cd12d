// What the emulated driver does for the thread that is running.
#pragma once

int thread_index();
int block_index();
float* shared_memory();
void sync_block();
void sync_cluster();
float value_in_lane(float value, int lane);
void store_in_block(int rank, float* place, float value);
void queue_copy(float* to, const float* from, int floats);
void commit_copies();
void land_copies(int pending);

// What a kernel's library exports, as `module`.
struct Module {
  int threads, cluster;
  void (*run)(void** arguments);
};
