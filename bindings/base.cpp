#include "base/isa.hpp"
#include "base/maps.hpp"
#include "common.hpp"

namespace sameid::bindings {

void bind_base(py::module_& module) {
  module.attr("PANEL_BYTES") = kPanelWidth<float> * sizeof(float);

  module.def("supported_isas", [] {
    py::list names;
    for (const char* name : supported_isas()) names.append(name);
    return names;
  });

  module.def("pack", [](py::array matrix, bool transposed, py::array panels) {
    with_precision(matrix, [&]<class T>(T) {
      const auto source = matrix_of<const T>(matrix);
      const auto target = transposed ? panels_of<T>(panels, source.columns, source.rows)
                                     : panels_of<T>(panels, source.rows, source.columns);
      const auto pack = transposed ? Product<T>::pack_transposed : Product<T>::pack;
      released(1, [&](Workers&) { pack(source, target); });
    });
  });

  module.def("transpose", [](py::array matrix, py::array out, int threads) {
    with_precision(matrix, [&]<class T>(T) {
      const auto source = matrix_of<const T>(matrix);
      const auto target = matrix_of<T>(out, source.columns, source.rows);
      released(threads, [&](Workers& workers) { Product<T>::transpose(workers, source, target); });
    });
  });

  module.def("apply_affine", [](py::array vectors, py::array mean, py::object panels,
                                py::object offset, py::array out, int threads) {
    return with_precision(vectors, [&]<class T>(T) {
      const auto rows = matrix_of<const T>(vectors);
      const auto target = matrix_of<T>(out, rows.rows, panels.is_none() ? rows.columns : -1);
      const auto right = panels_of<const T>(panels, rows.columns, target.columns);
      const auto before = span_of<const T>(mean, rows.columns);
      const auto after = span_of<const T>(offset, target.columns);
      require(rows.columns > 0, "vectors that are not empty");
      return released(threads, [&](Workers& workers) {
        return apply_affine(workers, rows, before, right, after, target);
      });
    });
  });

  module.def("exponentiate", [](py::array values) {
    released(1, [span = span_of<float>(values)](Workers&) { exponentiate(span); });
  });

  module.def("multiply", [](py::array left, py::array panels, py::array out, int threads) {
    with_precision(left, [&]<class T>(T) {
      const auto rows = matrix_of<const T>(left);
      const auto target = matrix_of<T>(out, rows.rows);
      const auto right = panels_of<const T>(panels, rows.columns, target.columns);
      released(threads,
               [&](Workers& workers) { Product<T>::multiply(workers, rows, right, target); });
    });
  });
}

}  // namespace sameid::bindings
