#include "common.hpp"
#include "factors/em.hpp"
#include "factors/enrolment.hpp"

namespace sameid::bindings {
namespace {

// From the tuple (C, D, R, memory).
Subspace subspace_of(const py::tuple& parts) {
  Subspace subspace{parts[0].cast<Index>(), parts[1].cast<Index>(), parts[2].cast<Index>(),
                    nullptr};
  require(subspace.components > 0 && subspace.width > 0 && subspace.rank > 0, "positive sizes");
  subspace.memory = span_of<float>(parts[3], subspace.size()).data();
  return subspace;
}

// From the tuple (counts, sums, rows or None, offsets or None, each row's offset or None).
Items items_of(const py::tuple& parts, Index components, Index width) {
  const auto counts = matrix_of<const float>(parts[0], -1, components);
  const Items items{
      picked(counts, parts[2]),
      picked(matrix_of<const float>(parts[1], counts.rows, components * width), parts[2]),
      picked(matrix_of<const float>(parts[3], -1, components * width), parts[4])};
  require(!items.offsets || items.offsets.rows == items.size(), "an offset for each item");
  return items;
}

People people_of(const py::tuple& parts, const py::array& starts, const Subspace& subspace) {
  const People people{items_of(parts, subspace.components, subspace.width),
                      span_of<const Index>(starts)};
  require(
      !people.starts.empty() && people.starts.front() == 0 &&
          people.starts.back() == people.recordings.size() &&
          std::ranges::adjacent_find(people.starts, std::greater_equal()) == people.starts.end(),
      "starts that rise from 0 to the number of items");
  return people;
}

Matrix<float> supervectors_of(const py::array& array, const People& people) {
  return matrix_of<float>(array, people.size(), people.recordings.sums.columns);
}

}  // namespace

void bind_factors(py::module_& module) {
  module.def("subspace_size", [](Index components, Index width, Index rank) {
    return Subspace{components, width, rank, nullptr}.size();
  });

  module.def(
      "prepare_subspace", [](py::tuple parts, py::array loading, py::array variances, int threads) {
        const Subspace subspace = subspace_of(parts);
        const auto rows =
            matrix_of<const float>(loading, subspace.components * subspace.width, subspace.rank);
        const auto scales = span_of<const double>(variances, rows.rows);
        released(threads, [&](Workers& workers) { subspace.prepare(workers, rows, scales); });
      });

  module.def("infer_factors", [](py::tuple parts, py::tuple statistics, py::array out,
                                 py::object weighted, py::object total, int threads) {
    const Subspace subspace = subspace_of(parts);
    const Items items = items_of(statistics, subspace.components, subspace.width);
    const auto means = matrix_of<float>(out, items.size(), subspace.rank);
    const Index packed = packed_size(subspace.rank);
    const SecondMoments moments{matrix_of<double>(weighted, subspace.components, packed),
                                span_of<double>(total, packed)};
    require(weighted.is_none() == total.is_none(), "both moments or neither");
    return released(threads, [&](Workers& workers) {
      return infer_factors(workers, subspace, items, means, moments);
    });
  });

  module.def("add_cross_moments", [](py::tuple parts, py::tuple statistics, py::array factors,
                                     py::array out, int threads) {
    const Subspace subspace = subspace_of(parts);
    const Items items = items_of(statistics, subspace.components, subspace.width);
    const auto means = matrix_of<const float>(factors, items.size(), subspace.rank);
    const auto cross = matrix_of<double>(out, subspace.components * subspace.rank, subspace.width);
    released(threads, [&](Workers& workers) { add_cross_moments(workers, items, means, cross); });
  });

  module.def("update_loading", [](py::array weighted, py::array cross, py::array out, int threads) {
    const auto loading = matrix_of<float>(out);
    const auto seconds = matrix_of<const double>(weighted, -1, packed_size(loading.columns));
    const auto firsts = matrix_of<const double>(cross, seconds.rows * loading.columns);
    require(loading.columns > 0 && loading.rows == seconds.rows * firsts.columns,
            "a loading that fits");
    released(threads, [&](Workers& workers) { update_loading(workers, seconds, firsts, loading); });
  });

  module.def("residuals", [](py::tuple parts, py::tuple statistics, py::array starts,
                             py::array factors, py::array out, int threads) {
    const Subspace subspace = subspace_of(parts);
    const People people = people_of(statistics, starts, subspace);
    const auto means = matrix_of<const float>(factors, people.recordings.size(), subspace.rank);
    const auto sums = supervectors_of(out, people);
    released(threads, [&](Workers& workers) {
      subspace.residuals(workers, people.recordings, means, people.starts, sums);
    });
  });

  module.def("expand_factors", [](py::tuple parts, py::array factors, py::array out, int threads) {
    const Subspace subspace = subspace_of(parts);
    const auto means = matrix_of<const float>(factors, -1, subspace.rank);
    const auto offsets = matrix_of<float>(out, means.rows, subspace.components * subspace.width);
    released(threads, [&](Workers& workers) { subspace.expand(workers, means, offsets); });
  });

  module.def("gauss_seidel", [](py::tuple sessions, py::object identities, py::array prior,
                                py::array precision, py::tuple statistics, py::array starts,
                                Index sweeps, double tolerance, py::array out, int threads) {
    const Subspace within = subspace_of(sessions);
    const Subspace between = identities.is_none() ? within : subspace_of(identities);
    require(between.components == within.components && between.width == within.width,
            "subspaces of one UBM");
    const People people = people_of(statistics, starts, within);
    require(!people.recordings.counts.picks && !people.recordings.offsets, "plain statistics");
    const auto offsets = supervectors_of(out, people);
    const OffsetModel model{within, identities.is_none() ? nullptr : &between,
                            span_of<const float>(prior, offsets.columns),
                            span_of<const float>(precision, offsets.columns)};
    released(threads, [&](Workers& workers) {
      gauss_seidel(workers, model, people, sweeps, tolerance, offsets);
    });
  });

  module.def("exact_isv", [](py::tuple sessions, double relevance, py::tuple statistics,
                             py::array starts, py::array out, int threads) {
    const Subspace subspace = subspace_of(sessions);
    const People people = people_of(statistics, starts, subspace);
    const auto offsets = supervectors_of(out, people);
    released(threads,
             [&](Workers& workers) { exact_isv(workers, subspace, relevance, people, offsets); });
  });
}

}  // namespace sameid::bindings
