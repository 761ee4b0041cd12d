// Which instruction sets this processor runs.
#pragma once

#include <string_view>
#include <vector>

#include "routines.h"

namespace lstm_jax {

// Best first.
const std::vector<const Routines*>& available_routines();

// Throws if this processor does not run `instruction_set`.
const Routines& routines_for(std::string_view instruction_set);

}  // namespace lstm_jax
