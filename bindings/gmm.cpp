#include "common.hpp"
#include "gmm/kmeans.hpp"
#include "gmm/mixture.hpp"

namespace sameid::bindings {
namespace {

Frames frames_of(const py::tuple& recordings, Index width) {
  Frames frames;
  for (const py::handle recording : recordings)
    with_precision(recording,
                   [&]<class T>(T) { frames.append(matrix_of<const T>(recording, -1, width)); });
  return frames;
}

// From the array [centre, unit].
Coordinates coordinates_of(py::handle array) {
  const auto matrix = matrix_of<const double>(array, 2);
  const std::size_t width = matrix.columns;
  require(width > 0, "at least one feature");
  return {{matrix[0], width}, {matrix[1], width}};
}

// Calls body(kernels, frames, mixture) for the tuple (coordinates, table, means, narrow).
template <class Body>
auto with_mixture(const py::tuple& recordings, const py::tuple& model, Body body) {
  return with_precision(model[1], [&]<class T>(T) {
    const Coordinates coordinates = coordinates_of(model[0]);
    const auto table = matrix_of<const T>(model[1], -1, 2 * coordinates.width() + 1);
    const auto means = matrix_of<const T>(model[2], table.rows, coordinates.width());
    return body(MixtureKernels<T>{}, frames_of(recordings, coordinates.width()),
                Mixture<T>{coordinates, table, means, positions_of(model[3], table.rows)});
  });
}

// From the tuple (counts, sums, squares or None).
template <class Out, class T>
MixtureSums<Out> sums_of(const py::tuple& arrays, Index rows, const Mixture<T>& mixture) {
  const Index size = mixture.means.rows * mixture.means.columns;
  return {matrix_of<Out>(arrays[0], rows, mixture.means.rows),
          matrix_of<Out>(arrays[1], rows, size), matrix_of<Out>(arrays[2], rows, size)};
}

}  // namespace

void bind_gmm(py::module_& module) {
  module.attr("SEED_CANDIDATES") = kSeedCandidates;

  module.def("seed_clusters", [](py::array frames, py::array uniform, py::array chosen) {
    const auto sample = matrix_of<const float>(frames);
    const auto draws = matrix_of<const double>(uniform, -1, kSeedCandidates);
    const auto out = span_of<Index>(chosen, draws.rows);
    require(sample.rows > 0 && draws.rows > 0, "frames and clusters");
    return released(1,
                    [&](Workers& workers) { return seed_clusters(workers, sample, draws, out); });
  });

  module.def("assign_clusters", [](py::tuple recordings, py::array coordinates, py::array table,
                                   py::tuple sums, py::object labels, int threads) {
    with_precision(table, [&]<class T>(T) {
      const Coordinates axes = coordinates_of(coordinates);
      const Frames frames = frames_of(recordings, axes.width());
      const auto centres = matrix_of<const T>(table, -1, axes.width() + 1);
      const Index count = centres.rows;
      require(count > 0, "a centre");
      const ClusterSums out{span_of<double>(sums[0], count),
                            matrix_of<double>(sums[1], count, axes.width()),
                            matrix_of<double>(sums[2], count, axes.width()),
                            span_of<double>(sums[3], count),
                            span_of<Index>(sums[4], count),
                            span_of<Index>(labels, frames.size())};
      released(threads,
               [&](Workers& workers) { assign_clusters(workers, frames, axes, centres, out); });
    });
  });

  module.def("log_likelihoods", [](py::tuple recordings, py::tuple model, py::array out,
                                   int threads) {
    with_mixture(recordings, model, [&](auto kernels, const Frames& frames, const auto& mixture) {
      const auto values = span_of<double>(out, frames.size());
      released(threads, [&](Workers& workers) {
        kernels.log_likelihoods(workers, frames, mixture, values);
      });
    });
  });

  module.def("total_statistics",
             [](py::tuple recordings, py::tuple model, py::tuple out, int threads) {
               return with_mixture(
                   recordings, model, [&](auto kernels, const Frames& frames, const auto& mixture) {
                     const auto sums = sums_of<double>(out, 1, mixture);
                     return released(threads, [&](Workers& workers) {
                       return kernels.total_statistics(workers, frames, mixture, sums);
                     });
                   });
             });

  module.def("statistics", [](py::tuple recordings, py::tuple model, py::tuple out, int threads) {
    with_mixture(recordings, model, [&](auto kernels, const Frames& frames, const auto& mixture) {
      const auto sums = sums_of<float>(out, frames.recordings(), mixture);
      released(threads,
               [&](Workers& workers) { kernels.statistics(workers, frames, mixture, sums); });
    });
  });

  module.def("log_ratios", [](py::tuple recordings, py::tuple model, py::array changes,
                              py::object world_weight, py::array out, int threads) {
    std::optional<double> weight;
    if (!world_weight.is_none()) weight = world_weight.cast<double>();
    with_mixture(recordings, model,
                 [&]<class T>(auto kernels, const Frames& frames, const Mixture<T>& mixture) {
                   const auto tables = matrix_of<const T>(changes);
                   const Index components = mixture.means.rows, width = mixture.means.columns;
                   require(tables.columns == components * (width + 1) ||
                               tables.columns == components * (2 * width + 1),
                           "a table for each model");
                   const auto scores = matrix_of<float>(out, tables.rows, frames.recordings());
                   released(threads, [&](Workers& workers) {
                     kernels.log_ratios(workers, frames, mixture, tables, weight, scores);
                   });
                 });
  });
}

}  // namespace sameid::bindings
