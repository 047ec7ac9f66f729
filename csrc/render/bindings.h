#pragma once

#include <pybind11/pybind11.h>

#include "api.h"

namespace cvcs::render {

// Adds `draw`, `count_clear` and `spread` to the module of one instruction set.
void bind(pybind11::module_ module, const Renderer& renderer);

}  // namespace cvcs::render
