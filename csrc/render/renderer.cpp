// Built once for each instruction set, which CVCS_ISA names.
#include "sightlines.h"
#include "tracer.h"

namespace cvcs::render::CVCS_ISA {

const Renderer kRenderer = {
    [](const World& world, const Shot& shot) { Tracer(world, shot).draw(); },
    count_clear,
};

}  // namespace cvcs::render::CVCS_ISA
