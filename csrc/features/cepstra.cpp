#include "features/cepstra.hpp"

#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "base/product.hpp"
#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
constexpr Index kFrames = kLanes<float>;  // analysed at once, one to a lane

struct Complex {
  Floats real, imaginary;
};

Complex rotated(const Complex& value, std::complex<float> turn) {
  return {multiply_add(value.real, splat(turn.real()), value.imaginary * -turn.imag()),
          multiply_add(value.real, splat(turn.imag()), value.imaginary * turn.real())};
}

// Power spectra of kFrames real frames, through a complex FFT of half their padded length.
class Analyser {
 public:
  explicit Analyser(const FilterBank& bank)
      : bank_(bank),
        size_(bank.window.size()),
        half_(bank.filters.columns - 1),
        emphasised_((kFrames - 1) * bank.step + size_),
        samples_(2 * half_ * kFrames),
        energies_((bank.filters.rows + 1) * kFrames),
        values_(half_),
        powers_(half_ + 1),
        reversed_(half_) {
    samples_.zero();
    const std::complex<double> turn = std::polar(1.0, -std::numbers::pi / half_);
    for (std::complex<double> power = 1; Index(turns_.size()) <= half_; power *= turn)
      turns_.emplace_back(power);
    for (Index k = 1; k < half_; ++k) reversed_[k] = reversed_[k / 2] / 2 + k % 2 * half_ / 2;
    for (Index f = 0; f < bank.filters.rows; ++f) {
      Range band{0, half_ + 1};
      while (band.size() && bank.filters[f][band.begin] == 0) ++band.begin;
      while (band.size() && bank.filters[f][band.end - 1] == 0) --band.end;
      bands_.push_back(band);
    }
  }

  // `first` is the sample where the first of out.rows frames starts.
  void analyse(std::span<const float> signal, Index first, Matrix<float> out) {
    const float* __restrict x = &signal[first];
    float* __restrict y = emphasised_.data();
    const float preemphasis = bank_.preemphasis;
    y[0] = first ? x[0] - preemphasis * x[-1] : x[0];
    for (Index i = 1; i < (out.rows - 1) * bank_.step + size_; ++i)
      y[i] = x[i] - preemphasis * x[i - 1];
    Product<float>::pack_transposed({y, out.rows, size_, bank_.step},
                                    {samples_.data(), size_, kFrames, kFrames, 0});
    Floats energy{};
    for (Index i = 0; i < size_; ++i) {
      const Floats sample = load(&samples_[i * kFrames]);
      energy = multiply_add(sample, sample, energy);
      store(&samples_[i * kFrames], sample * bank_.window[i]);
    }
    transform();
    const Index filters = bank_.filters.rows;
    for (Index f = 0; f < filters; ++f) {
      Floats sum = splat(bank_.floor);
      for (Index k = bands_[f].begin; k < bands_[f].end; ++k)
        sum = multiply_add(powers_[k], splat(bank_.filters[f][k]), sum);
      store(&energies_[f * kFrames], logarithm(sum));
    }
    store(&energies_[filters * kFrames], logarithm(energy + bank_.floor));
    Product<float>::transpose({energies_.data(), filters + 1, out.rows, kFrames}, out);
  }

 private:
  void transform() {
    // Even samples are the real parts and odd ones the imaginary; then radix-2 butterflies.
    Complex* values = values_.data();
    for (Index k = 0; k < half_; ++k)
      values[reversed_[k]] = {load(&samples_[2 * k * kFrames]),
                              load(&samples_[(2 * k + 1) * kFrames])};
    for (Index span = 1; span < half_; span *= 2)
      for (Index start = 0, stride = half_ / span; start < half_; start += 2 * span)
        for (Index k = 0; k < span; ++k) {
          const Complex even = values[start + k];
          const Complex odd = rotated(values[start + k + span], turns_[k * stride]);
          values[start + k] = {even.real + odd.real, even.imaginary + odd.imaginary};
          values[start + k + span] = {even.real - odd.real, even.imaginary - odd.imaginary};
        }
    // X_k = (Z_k + Z*_-k) / 2 + turn_k (Z_k - Z*_-k) / 2i
    for (Index k = 0; k <= half_; ++k) {
      const Complex &a = values[k & (half_ - 1)], &b = values[-k & (half_ - 1)];
      const Complex odd = rotated({a.imaginary + b.imaginary, b.real - a.real}, turns_[k]);
      const Floats real = a.real + b.real + odd.real;
      const Floats imaginary = a.imaginary - b.imaginary + odd.imaginary;
      powers_[k] = multiply_add(real, real, imaginary * imaginary) * 0.25f;
    }
  }

  const FilterBank& bank_;
  Index size_, half_;
  Buffer<float> emphasised_, samples_, energies_;
  Buffer<Complex> values_;
  Buffer<Floats> powers_;
  std::vector<Index> reversed_;
  std::vector<std::complex<float>> turns_;  // exp(-i pi k / half)
  std::vector<Range> bands_;                // where each filter is not zero
};

}  // namespace

void log_energies(Workers& workers, std::span<const float> signal, const FilterBank& bank,
                  Matrix<float> out) {
  constexpr Index kTaskFrames = 4096;
  workers.run(
      ceil_div(out.rows, kTaskFrames), [&] { return Analyser(bank); },
      [&](Index task, Analyser& analyser) {
        for_each_block(block_of(task, kTaskFrames, out.rows), kFrames, [&](Range frames) {
          analyser.analyse(signal, frames.begin * bank.step, out.row_range(frames));
        });
      });
}

void fill_derivatives(Matrix<float> frames, Index width) {
  // delta_t = (c_t+1 - c_t-1 + 2 (c_t+2 - c_t-2)) / 10
  for (Index from = 0; from + 2 * width <= frames.columns; from += width)
    for (Index t = 0; t < frames.rows; ++t)
      for (Index d = 0; d < width; d += kLanes<float>) {
        const auto at = [&](Index shift) {
          return load_first(frames[std::clamp<Index>(t + shift, 0, frames.rows - 1)] + from + d,
                            width - d);
        };
        store_first(frames[t] + from + width + d, (at(1) - at(-1) + 2 * (at(2) - at(-2))) * 0.1f,
                    width - d);
      }
}

double two_gaussian_threshold(std::span<const float> energies) {
  constexpr int kIterations = 20;
  using Values = Eigen::ArrayXf;
  const Eigen::Map<const Values> given(energies.data(), energies.size());
  const Values values = given;  // aligned, so that the sums do not depend on the address
  const float centre = values.mean(), spread = std::sqrt((values - centre).square().mean());
  if (!(spread > 0)) return centre;
  const Values x = (values - centre) / spread;

  struct Gaussian {
    float weight, mean, variance;
    void fit(const Values& x, const Values& posteriors) {
      const float count = posteriors.sum() + 1e-6f;
      weight = count / x.size();
      mean = (posteriors * x).sum() / count;
      variance = std::max((posteriors * (x - mean).square()).sum() / count, 1e-3f);
    }
    Values log_density(const Values& x) const {
      return std::log(weight / std::sqrt(variance)) - (x - mean).square() / (2 * variance);
    }
  } quiet{}, loud{};
  Values loudness = (x > 0).cast<float>();
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    loud.fit(x, loudness);
    quiet.fit(x, 1 - loudness);
    loudness = 1 / (1 + (quiet.log_density(x) - loud.log_density(x)).min(60.f).exp());
  }
  // The densities can cross twice; the crossing that counts lies between the means.
  const Values between =
      Values::LinSpaced(256, std::min(quiet.mean, loud.mean), std::max(quiet.mean, loud.mean));
  Index crossing;
  (quiet.log_density(between) - loud.log_density(between)).abs().minCoeff(&crossing);
  return centre + spread * between[crossing];
}

}  // namespace sameid
