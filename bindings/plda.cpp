#include "common.hpp"
#include "plda/likelihood.hpp"
#include "plda/scatter.hpp"

namespace sameid::bindings {

void bind_plda(py::module_& module) {
  module.def("add_scatter", [](py::array vectors, py::array pivot, py::array classes,
                               py::object weights, py::array products, py::array class_sums,
                               int threads) {
    with_precision(vectors, [&]<class T>(T) {
      const auto rows = matrix_of<const T>(vectors);
      const ScatterSums out{matrix_of<double>(products, rows.columns, rows.columns),
                            matrix_of<double>(class_sums, -1, rows.columns)};
      const auto centre = span_of<const double>(pivot, rows.columns);
      const auto labels = positions_of(classes, out.class_sums.rows, rows.rows);
      const auto scales = span_of<const double>(weights, rows.rows);
      released(threads,
               [&](Workers& workers) { add_scatter(workers, rows, centre, labels, scales, out); });
    });
  });

  module.def("set_evidence",
             [](py::array psi, py::array sizes, py::array sums, py::array out, int threads) {
               const auto spectrum = span_of<const double>(psi);
               const auto rows = matrix_of<const double>(sums, -1, spectrum.size());
               const auto counts = span_of<const double>(sizes, rows.rows);
               const auto values = span_of<double>(out, rows.rows);
               released(threads, [&](Workers& workers) {
                 set_evidence(workers, spectrum, counts, rows, values);
               });
             });

  module.def("expect_identities", [](py::tuple rows, py::array projector, py::array psi,
                                     py::tuple out, int threads) {
    const auto sums = matrix_of<const double>(rows[0]);
    const ClassRows classes{sums, span_of<const double>(rows[1], sums.rows),
                            span_of<const double>(rows[2], sums.rows)};
    const auto spectrum = span_of<const double>(psi);
    const Index rank = spectrum.size();
    const auto panels = panels_of<const double>(projector, sums.columns, rank);
    const IdentityMoments moments{
        matrix_of<double>(out[0], rank, sums.columns), matrix_of<double>(out[1], rank, rank),
        matrix_of<double>(out[2], rank, rank), matrix_of<double>(out[3], 2, rank)};
    return released(threads, [&](Workers& workers) {
      return expect_identities(workers, classes, panels, spectrum, moments);
    });
  });

  module.def("score_weighted",
             [](py::array psi, py::array models, py::array probes, py::array out, int threads) {
               const auto spectrum = span_of<const float>(psi);
               const auto rows = matrix_of<const float>(models, -1, spectrum.size() + 2);
               const auto columns = matrix_of<const float>(probes, -1, spectrum.size() + 2);
               const auto scores = matrix_of<float>(out, rows.rows, columns.rows);
               released(threads, [&](Workers& workers) {
                 score_weighted(workers, spectrum, rows, columns, scores);
               });
             });
}

}  // namespace sameid::bindings
