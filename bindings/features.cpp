#include <bit>

#include "common.hpp"
#include "features/blocks.hpp"
#include "features/cepstra.hpp"

namespace sameid::bindings {

void bind_features(py::module_& module) {
  module.def("log_energies", [](py::array signal, py::array window, Index step, py::array filters,
                                float preemphasis, float floor, py::array out, int threads) {
    const auto samples = span_of<const float>(signal);
    const FilterBank bank{span_of<const float>(window), step, matrix_of<const float>(filters),
                          preemphasis, floor};
    const auto energies = matrix_of<float>(out, -1, bank.filters.rows + 1);
    const std::size_t half = bank.filters.columns - 1;
    require(half >= 2 && std::has_single_bit(half) && bank.window.size() <= 2 * half,
            "an FFT size that is a power of two and holds the window");
    require(step > 0 && energies.rows > 0 && !bank.window.empty() &&
                (energies.rows - 1) * step + bank.window.size() <= samples.size(),
            "frames within the signal");
    released(threads, [&](Workers& workers) { log_energies(workers, samples, bank, energies); });
  });

  module.def("fill_derivatives", [](py::array frames, Index width) {
    const auto matrix = matrix_of<float>(frames);
    require(width > 0, "a positive width");
    released(1, [&](Workers&) { fill_derivatives(matrix, width); });
  });

  module.def("two_gaussian_threshold", [](py::array energies) {
    const auto values = span_of<const float>(energies);
    require(!values.empty(), "a frame");
    return released(1, [&](Workers&) { return two_gaussian_threshold(values); });
  });

  module.def("dct_blocks", [](py::array image, py::array basis, py::array down, py::array across,
                              Index step, py::array out) {
    const auto pixels = matrix_of<const float>(image), rows = matrix_of<const float>(basis);
    const BlockTransform transform{rows, positions_of(down, rows.rows),
                                   positions_of(across, rows.rows, down.size()), step};
    require(step > 0 && rows.columns > 0 && rows.columns <= std::min(pixels.rows, pixels.columns),
            "blocks within the image");
    const auto features = matrix_of<float>(
        out, transform.blocks_along(pixels.rows) * transform.blocks_along(pixels.columns),
        down.size());
    released(1, [&](Workers&) { dct_blocks(pixels, transform, features); });
  });
}

}  // namespace sameid::bindings
