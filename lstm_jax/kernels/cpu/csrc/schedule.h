// Dividing a job among threads.
#pragma once

#include "job.h"
#include "team.h"

namespace lstm_jax {

// The division depends only on the job and the pool's size, so results repeat bit for bit.
void run(const Job& job, const Pool& pool);

}  // namespace lstm_jax
