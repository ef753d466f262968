#include "common.hpp"
#include "scoring/consumers.hpp"
#include "scoring/length.hpp"
#include "scoring/sketch.hpp"

namespace sameid::bindings {
namespace {

// From the fields of sameid.scoring.engine.Trials.
Source source_of(const py::tuple& trials) {
  const py::handle models = trials[0], picks = trials[1], probes = trials[2], function = trials[7];
  const Index stored = py::len(models), probe_count = py::len(probes);
  require(std::max(stored, probe_count) < Index{1} << 31, "fewer than 2^31 models and probes");
  const Terms terms{picked(matrix_of<const float>(trials[3], stored, 2), picks),
                    matrix_of<const float>(trials[4], -1, probe_count),
                    picked(matrix_of<const float>(trials[5], stored, 2), picks),
                    matrix_of<const float>(trials[6], 3, probe_count)};
  require(!terms.probe_offsets || (terms.model_offsets && terms.probe_offsets.rows >= 2),
          "offsets for both sides");
  require(!terms.probe_norm || terms.model_norm, "normalisation for both sides");
  if (holds<std::int32_t>(models)) {  // a sketch in place of the vectors: scores are upper bounds
    const auto probe = matrix_of<const float>(probes, 1);
    require(probe.columns > 0, "vectors that are not empty");
    const auto sketch =
        picked(matrix_of<const std::int32_t>(models, -1, sketch_words(probe.columns)), picks);
    const Ceilings ceilings(sketch, {probe.data, std::size_t(probe.columns)});
    const auto fill = [=](Range rows, Range, Matrix<float> tile) {
      ceilings.fill(rows, tile.data);
    };
    return Source({sketch.rows, 1}, fill, terms);
  }
  if (function.is_none()) {
    const auto vectors = picked(matrix_of<const float>(models), picks);
    require(vectors.columns > 0, "vectors that are not empty");
    return Source(vectors, matrix_of<const float>(probes, -1, vectors.columns), terms);
  }
  const auto fill = [function](Range rows, Range columns, Matrix<float> tile) {
    py::gil_scoped_acquire acquire;
    const py::object result = function(rows.begin, rows.end, columns.begin, columns.end);
    const auto values = matrix_of<const float>(result, tile.rows, tile.columns);
    for (Index i = 0; i < tile.rows; ++i) std::copy_n(values[i], tile.columns, tile[i]);
  };
  return Source({picks.is_none() ? stored : Index(py::len(picks)), probe_count}, fill, terms);
}

}  // namespace

void bind_scoring(py::module_& module) {
  module.def("normalise_lengths", [](py::array vectors, double length, py::array out, int threads) {
    return with_precision(vectors, [&]<class T>(T) {
      const auto rows = matrix_of<const T>(vectors);
      const auto scaled = matrix_of<T>(out, rows.rows, rows.columns);
      require(rows.columns > 0, "vectors that are not empty");
      return released(threads, [&](Workers& workers) {
        return normalise_lengths(workers, rows, length, scaled);
      });
    });
  });

  module.def("make_sketch", [](py::array vectors, int threads) {
    const auto rows = matrix_of<const float>(vectors);
    require(rows.columns > 0, "vectors that are not empty");
    const py::array_t<std::int32_t> out({rows.rows, sketch_words(rows.columns)});
    const auto sketch = matrix_of<std::int32_t>(out);
    released(threads, [&](Workers& workers) { make_sketch(workers, rows, sketch); });
    return out;
  });

  module.def("store_scores", [](py::tuple trials, py::array out, int threads) {
    Source source = source_of(trials);
    const auto scores = matrix_of<float>(out, source.size().models, source.size().probes);
    released(threads, [&](Workers& workers) { store_scores(workers, source, scores); });
  });

  module.def("score_pairs",
             [](py::tuple trials, py::array rows, py::array columns, py::array out, int threads) {
               require(trials[7].is_none() && holds<float>(trials[0]), "a bilinear scorer");
               const Source source = source_of(trials);
               const auto scores = span_of<float>(out);
               const auto models = positions_of(rows, source.size().models, scores.size());
               const auto probes = positions_of(columns, source.size().probes, scores.size());
               released(threads, [&](Workers& workers) {
                 source.score_pairs(workers, models, probes, scores);
               });
             });

  module.def("keep_best", [](py::tuple trials, py::array out, py::array rows, int threads) {
    Source source = source_of(trials);
    const auto scores = matrix_of<float>(out, source.size().probes);
    const auto models = matrix_of<Index>(rows, scores.rows, scores.columns);
    require(0 < scores.columns && scores.columns <= source.size().models, "k within the gallery");
    released(threads, [&](Workers& workers) { keep_best(workers, source, scores, models); });
  });

  module.def("take_moments", [](py::tuple trials, bool of_probes, Index top, py::object people,
                                py::array out, int threads) {
    Source source = source_of(trials);
    const Source::Shape size = source.size();
    MomentsRequest request{of_probes, top, {}, {}};
    if (!people.is_none()) {
      request.model_people = span_of<const Index>(people.cast<py::tuple>()[0], size.models);
      request.probe_people = span_of<const Index>(people.cast<py::tuple>()[1], size.probes);
    }
    require(top > 0, "a positive number of scores");
    const auto moments = matrix_of<double>(out, of_probes ? size.probes : size.models, 2);
    released(threads, [&](Workers& workers) { take_moments(workers, source, request, moments); });
  });
}

}  // namespace sameid::bindings
