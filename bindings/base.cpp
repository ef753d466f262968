#include "base/isa.hpp"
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
