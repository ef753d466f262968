// Viterbi decoding of left-to-right HMMs whose states mix acoustic units (Idiap 2003, 2.2, 2.4).
//
// A frame is a row [ln P(unit | frame) for each unit, features]. A model is a row
// [states, entries], where each state has `mixed` entries [unit, ln r, change], and emits
//
//   world  = ln(floor + sum r P(unit | frame))
//   client = ln(floor + sum r P(unit | frame) exp(change . features))
//
// A path starts in the first state, ends in the last, and stays or advances at no cost. An
// utterance with fewer frames than states is slowed down to one frame a state.
#pragma once

#include <optional>

#include "base/product.hpp"

namespace sameid {

struct PasswordForm {
  Index units, features, mixed;
  float log_floor;
  // Synchronous alignment: both sides follow the path that is best for this mean of the two.
  std::optional<float> world_weight;

  Index entry_size() const { return 2 + features; }
};

using Utterances = std::span<const Matrix<const float>>;

// The mean emission along the best paths, into `client` and `world`, each (models, utterances).
void score_passwords(Workers& workers, const PasswordForm& form, Matrix<const float> models,
                     Utterances utterances, Matrix<float> client, Matrix<float> world);

// Each frame's state on the client's best path, for utterances end to end that are long enough.
void align_password(const PasswordForm& form, std::span<const float> model, Utterances utterances,
                    std::span<Index> states);

}  // namespace sameid
