#include "common.hpp"
#include "hmm/password.hpp"

namespace sameid::bindings {
namespace {

// From the tuple (units, features, mixed, log_floor, world_weight or None).
PasswordForm form_of(const py::tuple& parts) {
  PasswordForm form{parts[0].cast<Index>(), parts[1].cast<Index>(), parts[2].cast<Index>(),
                    parts[3].cast<float>(), std::nullopt};
  if (!parts[4].is_none()) form.world_weight = parts[4].cast<float>();
  require(form.units > 0 && form.features >= 0 && form.mixed > 0, "positive sizes");
  return form;
}

Matrix<const float> models_of(const py::array& array, const PasswordForm& form) {
  const auto models = matrix_of<const float>(array);
  const Index size = form.entry_size(), most_states = (models.columns - 1) / (form.mixed * size);
  require(most_states > 0, "room for a state");
  for (Index m = 0; m < models.rows; ++m) {
    require(models[m][0] >= 1 && models[m][0] <= most_states, "states that fit their row");
    for (Index k = 0; k < Index(models[m][0]) * form.mixed; ++k)
      require(models[m][1 + k * size] >= 0 && models[m][1 + k * size] < form.units, "known units");
  }
  return models;
}

std::vector<Matrix<const float>> utterances_of(const py::tuple& arrays, const PasswordForm& form,
                                               Index least_frames) {
  std::vector<Matrix<const float>> utterances;
  for (const py::handle array : arrays) {
    utterances.push_back(matrix_of<const float>(array, -1, form.units + form.features));
    require(utterances.back().rows >= least_frames, "longer utterances");
  }
  return utterances;
}

}  // namespace

void bind_hmm(py::module_& module) {
  module.def("score_passwords", [](py::tuple parts, py::array rows, py::tuple arrays,
                                   py::array client, py::array world, int threads) {
    const PasswordForm form = form_of(parts);
    const auto models = models_of(rows, form);
    const auto utterances = utterances_of(arrays, form, 1);
    const auto first = matrix_of<float>(client, models.rows, utterances.size());
    const auto second = matrix_of<float>(world, models.rows, utterances.size());
    released(threads, [&](Workers& workers) {
      score_passwords(workers, form, models, utterances, first, second);
    });
  });

  module.def("align_password", [](py::tuple parts, py::array row, py::tuple arrays, py::array out) {
    const PasswordForm form = form_of(parts);
    const auto model = models_of(row, form);
    require(model.rows == 1, "one model");
    const auto utterances = utterances_of(arrays, form, model[0][0]);
    Index frames = 0;
    for (const auto& utterance : utterances) frames += utterance.rows;
    const auto states = span_of<Index>(out, frames);
    released(1, [&](Workers&) {
      align_password(form, {model[0], std::size_t(model.columns)}, utterances, states);
    });
  });
}

}  // namespace sameid::bindings
