// From NumPy arrays to the core's views. Nothing here copies or converts: Python does that once.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <stdexcept>

#include "base/parallel.hpp"
#include "base/product.hpp"
#include "base/view.hpp"

namespace sameid::bindings {

namespace py = pybind11;

// A wrong call is the wrapper's bug; it must still never reach memory that is not ours.
inline void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(std::string("sameid's core needs ") + what);
}

template <class T>
bool holds(py::handle object) {
  return py::isinstance<py::array_t<std::remove_const_t<T>>>(object);
}

template <class T>
T* data_of(py::array array) {
  require(holds<T>(array), "another element type");
  if constexpr (std::is_const_v<T>)
    return static_cast<T*>(array.data());
  else
    return static_cast<T*>(array.mutable_data());
}

// A contiguous array of any shape, of `size` elements unless that is negative. None is empty.
template <class T>
std::span<T> span_of(py::handle object, Index size = -1) {
  if (object.is_none()) return {};
  require(holds<T>(object), "an array of another element type");
  const auto array = py::reinterpret_borrow<py::array>(object);
  require(array.flags() & py::array::c_style, "a contiguous array");
  require(size < 0 || array.size() == size, "an array of another size");
  return {data_of<T>(array), static_cast<std::size_t>(array.size())};
}

// Positions below `limit`.
inline std::span<const Index> positions_of(py::handle object, Index limit, Index size = -1) {
  const auto positions = span_of<const Index>(object, size);
  std::uint64_t largest = 0;
#pragma GCC unroll 4
  for (const Index position : positions) largest = std::max<std::uint64_t>(largest, position);
  require(positions.empty() || largest < static_cast<std::uint64_t>(limit), "positions in range");
  return positions;
}

// Two dimensions with contiguous rows; a negative size accepts any. None is an empty view.
template <class T>
Matrix<T> matrix_of(py::handle object, Index rows = -1, Index columns = -1) {
  if (object.is_none()) return {};
  require(holds<T>(object), "a matrix of another element type");
  const auto array = py::reinterpret_borrow<py::array>(object);
  constexpr Index kSize = sizeof(T);
  require(array.ndim() == 2, "two dimensions");
  require(array.size() == 0 || array.shape(1) == 1 || array.strides(1) == kSize, "contiguous rows");
  require(array.strides(0) % kSize == 0, "aligned rows");
  require((rows < 0 || array.shape(0) == rows) && (columns < 0 || array.shape(1) == columns),
          "a matrix of another shape");
  return {data_of<T>(array), array.shape(0), array.shape(1), array.strides(0) / kSize};
}

// The matrix with only the rows listed in `picks`, or whole for None.
template <class T>
Matrix<T> picked(Matrix<T> matrix, py::handle picks) {
  if (picks.is_none() || !matrix) return matrix;
  const auto positions = positions_of(picks, matrix.rows);
  return {matrix.data, Index(positions.size()), matrix.columns, matrix.stride, positions.data()};
}

template <class T>
Panels<T> panels_of(py::handle object, Index depth, Index columns) {
  return Panels<T>::packed(span_of<T>(object, Panels<T>::size(depth, columns)).data(), depth,
                           columns);
}

// Runs work(workers) without the GIL, taking it back now and then to look for Ctrl-C.
template <class Work>
auto released(int threads, Work work) {
  py::gil_scoped_release release;
  Workers workers(threads, [] {
    py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  return work(workers);
}

// Calls body(T{}) with the array's element type, float or double.
template <class Body>
auto with_precision(py::handle array, Body body) {
  return holds<double>(array) ? body(double{}) : body(float{});
}

void bind_base(py::module_& module);
void bind_factors(py::module_& module);
void bind_features(py::module_& module);
void bind_gmm(py::module_& module);
void bind_hmm(py::module_& module);
void bind_plda(py::module_& module);
void bind_scoring(py::module_& module);

}  // namespace sameid::bindings
