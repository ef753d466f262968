#include "hmm/password.hpp"

#include <limits>
#include <vector>

#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
constexpr Index kStep = kLanes<float>, kPanel = kPanelWidth<float>;
constexpr float kImpossible = -std::numeric_limits<float>::infinity();

// For each state, the best path's total so far, and the total of a second quantity along it.
class Trellis {
 public:
  explicit Trellis(Index most_states)
      : best_(round_up(most_states, kStep) / kStep), carried_(best_.size()) {}

  void start(Index states) {
    states_ = states, entry_ = 0;
    std::fill_n(best_.data(), best_.size(), splat(kImpossible));
    carried_.zero();
  }

  // best_s = max(best_s, best_s-1) + emission_s. `moves` gets a bit for each state that advanced.
  void step(const float* emissions, const float* companions, std::vector<unsigned>* moves) {
    Floats earlier = splat(std::exchange(entry_, kImpossible)), earlier_carried{};
    for (Index v = 0; v * kStep < states_; ++v) {
      const Floats stay = best_[v], carried = carried_[v], advance = shifted_in(earlier, stay);
      best_[v] = maximum(stay, advance) + load(emissions + v * kStep);
      carried_[v] = (advance > stay ? shifted_in(earlier_carried, carried) : carried) +
                    load(companions + v * kStep);
      if (moves) moves->push_back(lanes_above(advance, stay));
      earlier = stay, earlier_carried = carried;
    }
  }

  float total() const { return last_of(best_); }
  float carried() const { return last_of(carried_); }

 private:
  float last_of(const Buffer<Floats>& values) const {
    return values[(states_ - 1) / kStep][(states_ - 1) % kStep];
  }

  Buffer<Floats> best_, carried_;
  Index states_ = 0;
  float entry_ = 0;  // of a path that enters the first state now
};

// One thread's memory: an utterance with a frame to a lane, and the emissions of a panel of it.
class Decoder {
 public:
  struct Means {
    float client, world;
  };

  Decoder(const PasswordForm& form, Index model_size)
      : form_(form),
        most_states_((model_size - 1) / (form.mixed * form.entry_size())),
        stride_(round_up(most_states_, kStep)),
        changes_(most_states_ * form.mixed * kPanel),
        by_state_(2 * most_states_ * kPanel),
        by_frame_(2 * kPanel * stride_),
        first_(most_states_),
        second_(most_states_) {
    changes_.zero();
    by_frame_.zero();
  }

  void read(Matrix<const float> utterance) {
    const Index size = Panels<float>::size(utterance.columns, utterance.rows);
    if (size > memory_.size()) memory_ = Buffer<float>(size);
    frames_ = Panels<float>::packed(memory_.data(), utterance.columns, utterance.rows);
    Product<float>::pack_transposed(utterance, frames_);
  }

  Means decode(const float* model, std::vector<unsigned>* moves = nullptr) {
    const Index states = model[0], frames = frames_.columns, steps = std::max(frames, states);
    const Matrix<const float> entries{model + 1, states * form_.mixed, form_.entry_size()};
    const bool one_path = form_.world_weight || !form_.features;
    first_.start(states), second_.start(states);
    for_each_block({0, frames}, kPanel, [&](Range range) {
      emit(entries, range);
      for (Index t = range.begin; t < range.end; ++t) {
        const float* first = &by_frame_[(t - range.begin) * stride_];
        const float* second = first + kPanel * stride_;
        const Index repeats = steps == frames ? 1 : (t + 1) * steps / frames - t * steps / frames;
        for (Index repeat = 0; repeat < repeats; ++repeat) {
          first_.step(first, second, moves);
          if (!one_path) second_.step(second, second, nullptr);
        }
      }
    });
    if (!one_path) return {first_.total() / steps, second_.total() / steps};
    const float client = first_.total() + form_.world_weight.value_or(0) * first_.carried();
    return {client / steps, (client - first_.carried()) / steps};
  }

 private:
  // Fills by_frame_ with the client's and the world's emissions or, for one path, with their
  // weighted mean and their difference.
  void emit(Matrix<const float> entries, Range range) {
    const Index states = entries.rows / form_.mixed;
    Panels<float> frames = frames_.column_range(range);
    frames.columns = round_up(range.size(), kStep);
    if (form_.features)
      Product<float>::multiply(entries.column_range({2, entries.columns}),
                               frames.depth_range({form_.units, frames.depth}),
                               changes_.matrix(entries.rows, kPanel));
    const Matrix<float> out = by_state_.matrix(2 * states, kPanel);
    for (Index s = 0; s < states; ++s)
      for (Index t = 0; t < range.size(); t += kStep) {
        const auto world_term = [&](Index k) {
          const float* entry = entries.data + k * entries.stride;
          return load(frames.data + Index(entry[0]) * kPanel + t) + entry[1];
        };
        const auto client_term = [&](Index k) {
          return world_term(k) + load(&changes_[k * kPanel + t]);
        };
        const Floats world = log_sum(s, world_term);
        const Floats client = form_.features ? log_sum(s, client_term) : world;
        const bool one_path = form_.world_weight || !form_.features;
        store(out[s] + t, client + form_.world_weight.value_or(0) * (world - client));
        store(out[states + s] + t, one_path ? client - world : world);
      }
    for (const Index side : {0, 1})
      Product<float>::transpose(
          out.row_range({side * states, (side + 1) * states}).column_range({0, range.size()}),
          {&by_frame_[side * kPanel * stride_], range.size(), states, stride_});
  }

  // ln(floor + sum exp(term(k))) over the entries of a state.
  template <class Term>
  Floats log_sum(Index state, Term term) const {
    const Range own{state * form_.mixed, (state + 1) * form_.mixed};
    const Floats floor = splat(form_.log_floor), lowest = splat(-60.f);
    Floats best = floor;
    for (Index k = own.begin; k < own.end; ++k) best = maximum(best, term(k));
    Floats sum = exp_negative(maximum(floor - best, lowest));
    for (Index k = own.begin; k < own.end; ++k)
      sum += exp_negative(maximum(term(k) - best, lowest));
    return best + logarithm(sum);
  }

  const PasswordForm& form_;
  Index most_states_, stride_;
  Buffer<float> memory_, changes_, by_state_, by_frame_;
  Panels<float> frames_;
  Trellis first_, second_;
};

}  // namespace

void score_passwords(Workers& workers, const PasswordForm& form, Matrix<const float> models,
                     Utterances utterances, Matrix<float> client, Matrix<float> world) {
  constexpr Index kModelsAtOnce = 64;  // they share the packed utterance
  const Index groups = ceil_div(models.rows, kModelsAtOnce);
  workers.run(
      utterances.size() * groups, [&] { return Decoder(form, models.columns); },
      [&](Index task, Decoder& decoder) {
        const Index utterance = task / groups;
        const Range own = block_of(task % groups, kModelsAtOnce, models.rows);
        decoder.read(utterances[utterance]);
        for (Index m = own.begin; m < own.end; ++m) {
          workers.check();
          const Decoder::Means means = decoder.decode(models[m]);
          client[m][utterance] = means.client, world[m][utterance] = means.world;
        }
      });
}

void align_password(const PasswordForm& form, std::span<const float> model, Utterances utterances,
                    std::span<Index> states) {
  Decoder decoder(form, model.size());
  std::vector<unsigned> moves;
  const Index count = model[0], vectors = ceil_div(count, kStep);
  for (const Matrix<const float>& utterance : utterances) {
    moves.clear();
    decoder.read(utterance);
    decoder.decode(model.data(), &moves);
    for (Index t = utterance.rows - 1, state = count - 1; t >= 0; --t) {
      states[t] = state;
      if (state && moves[t * vectors + state / kStep] >> state % kStep & 1) --state;
    }
    states = states.subspan(utterance.rows);
  }
}

}  // namespace sameid
