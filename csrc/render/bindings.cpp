// Takes NumPy arrays, and checks their shapes and values before any is read.
#include "bindings.h"

#include <pybind11/numpy.h>

#include <string>

#include "../cpu/runtime.h"
#include "../geometry.h"

namespace py = pybind11;

namespace cvcs::render {
namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

constexpr int kMaxSide = 1 << 14, kMaxRows = 1 << 22;
constexpr float kMaxValue = 1e6f;

void require(bool holds, const char* name, const std::string& what) {
  if (!holds) throw py::value_error(name + (" must " + what));
}

template <class Row>
Rows<Row> as_rows(const char* name, const Array<float>& array) {
  constexpr int kColumns = sizeof(Row) / sizeof(float);
  require(array.ndim() == 2 && array.shape(1) == kColumns && array.shape(0) <= kMaxRows, name,
          "have shape [N, " + std::to_string(kColumns) + "], N up to " + std::to_string(kMaxRows));
  require(cpu::all_within(array.data(), array.size(), sizeof(float), kMaxValue), name,
          "be finite and less than a million");
  return {reinterpret_cast<const Row*>(array.data()), int(array.shape(0))};
}

template <class Row>
const Row& as_row(const char* name, const Array<float>& array) {
  const Rows<Row> rows = as_rows<Row>(name, array);
  require(rows.count == 1, name, "have one row");
  return *rows.first;
}

}  // namespace

void bind(py::module_ module, const Renderer& renderer) {
  module.def("draw", [=](Array<float> scenery, Array<float> figures, Array<float> decals,
                         Array<float> lamps, Array<float> light, Array<double> camera,
                         Array<float> look, uint32_t seed, int height, int width,
                         py::object background) {
    const World world{as_rows<Solid>("scenery", scenery), as_rows<Solid>("figures", figures),
                      as_rows<Decal>("decals", decals), as_rows<Lamp>("lamps", lamps),
                      as_row<Light>("light", light)};
    require(camera.ndim() == 1 && camera.size() == kCameraColumns, "camera", "be a single camera");
    require(height > 0 && width > 0 && height <= kMaxSide && width <= kMaxSide, "size",
            "have sides from 1 to " + std::to_string(kMaxSide));
    const auto photo = background.is_none() ? Array<uint8_t>() : Array<uint8_t>(background);
    require(background.is_none() || (photo.ndim() == 3 && photo.shape(0) == height &&
                                     photo.shape(1) == width && photo.shape(2) == 3),
            "background", "have shape [height, width, 3]");
    Array<uint8_t> picture({height, width, 3});
    const Shot shot{camera.data(),
                    as_row<Look>("look", look),
                    seed,
                    height,
                    width,
                    background.is_none() ? nullptr : photo.data(),
                    picture.mutable_data()};
    {
      py::gil_scoped_release released;
      renderer.draw(world, shot);
    }
    return picture;
  });

  module.def("count_clear", [=](Array<float> solids, Array<float> sightlines) {
    const auto blockers = as_rows<Solid>("solids", solids);
    const auto bundles = as_rows<Sightlines>("sightlines", sightlines);
    Array<uint8_t> counts(bundles.count);
    uint8_t* out = counts.mutable_data();
    {
      py::gil_scoped_release released;
      renderer.count_clear(blockers, bundles, out);
    }
    return counts;
  });

  module.def("spread", [](Array<float> people, Array<float> obstacles, Array<float> bounds) {
    const int count = as_rows<Disc>("people", people).count;
    const auto fixed = as_rows<Disc>("obstacles", obstacles);
    const auto& limits = as_row<float[4]>("bounds", bounds);
    Array<float> moved({count, 3}, people.data());
    Disc* out = reinterpret_cast<Disc*>(moved.mutable_data());
    {
      py::gil_scoped_release released;
      spread(out, count, fixed, limits);
    }
    return moved;
  });
}

}  // namespace cvcs::render
