// Runs SVT, HSIC and both CISF solvers in both forms on the system's LAPACK, for the sanitizers to
// watch, and checks each against a known answer or against another route to it.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <stdexcept>

#include "cisf/ridge.h"
#include "cisf/solver.h"
#include "linalg/hsic.h"
#include "linalg/svt.h"

using namespace viewfuse;
using linalg::Blas;
using linalg::Index;
using linalg::Matrix;
using linalg::MatrixRef;

extern "C" {
Blas::Gemm dgemm_;
Blas::Syrk dsyrk_;
Blas::Syevd dsyevd_;
Blas::Sytrd dsytrd_;
Blas::Orgtr dorgtr_;
Blas::Gesdd dgesdd_;
Blas::Posv dposv_;
}

namespace {

const Blas kBlas{dgemm_, dsyrk_, dsyevd_, dsytrd_, dorgtr_, dgesdd_, dposv_};

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

bool near(double a, double b, double tolerance) { return std::abs(a - b) <= tolerance; }

template <class Entry>
Matrix tabulate(Index rows, Index cols, Entry entry) {
  Matrix matrix(rows, cols);
  for (Index row = 0; row < rows; ++row)
    for (Index col = 0; col < cols; ++col) matrix(row, col) = entry(row, col);
  return matrix;
}

Matrix noise(Index rows, Index cols) {
  static std::mt19937 random(0);
  std::normal_distribution<double> normal;
  return tabulate(rows, cols, [&](Index, Index) { return normal(random); });
}

Matrix product(MatrixRef a, MatrixRef b) {
  Matrix out(a.rows, b.cols);
  multiply(kBlas, a, b, out);
  return out;
}

// Centres each row, and scales it to a squared length of `squared_length`, or by 1 / sqrt(n).
Matrix centred(Matrix a, double squared_length = 0) {
  const Index n = a.cols();
  for (Index row = 0; row < a.rows(); ++row) {
    const double mean = linalg::sum(n, [&](Index k) { return a(row, k); }) / n;
    const double squares =
        linalg::sum(n, [&](Index k) { return linalg::square(a(row, k) - mean); });
    const double scale = std::sqrt(squared_length > 0 ? squared_length / squares : 1.0 / n);
    for (Index k = 0; k < n; ++k) a(row, k) = (a(row, k) - mean) * scale;
  }
  return a;
}

// Builds a matrix with the singular values 1, 2, ..., so that the answer is known.
void check_svt(Index rows, Index cols) {
  Matrix left, right, out(rows, cols);
  std::vector<double> values;
  svd(kBlas, noise(rows, cols), left, values, right);
  const Index rank = left.cols();
  const auto with_values = [&](auto value) {
    return product(tabulate(rows, rank, [&](Index i, Index k) { return left(i, k) * value(k); }),
                   right);
  };
  const Matrix a = with_values([](Index k) { return k + 1.0; });
  linalg::Svt svt(kBlas);
  for (double threshold : {0.0, 1e-7, 0.5, rank - 1.5, rank + 1.0}) {
    if (threshold < 0) continue;
    const auto shrunk = [&](Index k) { return std::clamp(k + 1 - threshold, 0.0, 3.0); };
    require(near(svt(a, threshold, 3, out), linalg::sum(rank, shrunk), 1e-10), "nuclear norm");
    require(squared_distance(out, with_values(shrunk)) < 1e-20, "SVT");
    if (const auto& factors = svt.factors())
      require(squared_distance(product(factors->basis.t(), factors->coordinates), out) < 1e-20,
              "SVT's factors");
  }
}

void check_hsic(Index n, Index p, Index q) {
  const Matrix a = noise(p, n), b = noise(q, n);
  Matrix cross;
  const double expected = centred_hsic(kBlas, centred(a), centred(b), cross);
  require(near(hsic(kBlas, a.t(), Matrix(b.t())), expected, 1e-12 * expected), "HSIC");
}

// The set-up, which the package does in Python. Views and labels have samples as columns.
class Whitened {
 public:
  Whitened(const std::vector<Matrix>& views, const Matrix& labels) {
    const Matrix y = centred(labels);
    Matrix covariance = product(y, y.t());
    std::vector<double> variances(y.rows());
    eigh(kBlas, covariance, variances.data());
    shared_.total_label_variance = dot(y, y);
    shared_.top_label_variance = variances.back();
    for (const Matrix& view : views) add(centred(view, 1.0 / view.rows()), y);
  }

  cisf::Problem problem(bool by_samples) const {
    cisf::Problem problem = shared_;
    const std::vector<Matrix>& blocks = by_samples ? samples_ : cross_;
    (by_samples ? problem.samples : problem.cross).assign(blocks.begin(), blocks.end());
    return problem;
  }

 private:
  void add(const Matrix& x, const Matrix& y) {
    Matrix basis = product(x, x.t());
    const linalg::Tridiagonal covariance = tridiagonalize(kBlas, basis);
    Matrix z = product(basis, x);
    const double ridge =
        cisf::cross_validated_ridge(covariance, product(y, z.t()), dot(y, y), y.cols());
    const linalg::Tridiagonal variance = whiten(covariance, ridge, z);
    shared_.views.push_back({product(y, z.t()), variance, ridge});
    for (const Matrix& earlier : samples_) cross_.push_back(product(earlier, z.t()));
    samples_.push_back(z);
  }

  cisf::Problem shared_{};
  std::vector<Matrix> samples_, cross_;
};

const cisf::Options kStrong{0.3, 0.2, 0.3, 0.5, 0.1, 1e-11, 20000, true, true, true, false};

// Descent on statistics, descent on samples, and multipliers.
std::vector<cisf::Solution> solve_every_way(const Whitened& data, cisf::Options options) {
  std::vector<cisf::Solution> solutions;
  for (int way = 0; way < 3; ++way) {
    options.multipliers = way == 2;
    solutions.push_back(solve(kBlas, data.problem(way > 0), options, [] {}));
    require(solutions.back().converged, "convergence");
  }
  return solutions;
}

void check_worked_example() {
  const auto waves = [](Index count, double phase) {
    return tabulate(count, 20,
                    [=](Index k, Index t) { return std::sin((k + 1) * (t + 1) + phase); });
  };
  const Matrix first = waves(3, 0);
  const Matrix labels =
      tabulate(3, 20, [&](Index k, Index t) { return first(k, t) + std::sin(t + 2) > 0; });
  for (const cisf::Solution& found : solve_every_way({{first, waves(2, 0.5)}, labels}, kStrong)) {
    require(near(found.weights[0], 0.50619873, 1e-8), "the example's weights");
    require(near(found.objective.back(), 0.50162546, 1e-8), "the example's objective");
    const double trace = linalg::sum(3, [&](Index k) { return found.correlation(k, k); });
    require(near(trace, 3.39350909, 1e-8), "the example's label correlation");
  }
}

Whitened random_problem(const std::vector<Index>& widths, Index label_count) {
  const Matrix labels = noise(label_count, 30);
  std::vector<Matrix> views;
  for (Index width : widths) {
    views.push_back(noise(width, 30));
    add_scaled(product(noise(width, label_count), labels), 1, views.back());
  }
  return {views, labels};
}

void check_agreement(const std::vector<Index>& widths, Index label_count) {
  const Whitened data = random_problem(widths, label_count);
  std::vector<cisf::Options> variants(7, kStrong);
  variants[1].common = variants[2].individual = variants[3].label_correlation = false;
  variants[4].alpha = variants[5].beta = variants[6].gamma = 0;
  for (const cisf::Options& options : variants) {
    const std::vector<cisf::Solution> solutions = solve_every_way(data, options);
    for (const cisf::Solution& found : solutions) {
      require(near(found.objective.back(), solutions[0].objective.back(), 1e-8), "objectives");
      require(squared_distance(found.overlap, solutions[0].overlap) < 1e-14, "fused scores");
    }
  }
}

template <class Error, class Call>
bool throws(Call call) {
  try {
    call();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// LeakSanitizer checks that an abandoned solve frees everything.
void check_abandoned_solves() {
  const Whitened data = random_problem({3, 4}, 2);
  struct Interrupt {};
  int polls = 0;
  const auto poll = [&] {
    if (++polls == 9) throw Interrupt();
  };
  require(throws<Interrupt>([&] { solve(kBlas, data.problem(true), kStrong, poll); }), "interrupt");
  cisf::Problem broken = data.problem(false);
  broken.cross[0] = broken.cross[0].t();
  require(throws<std::invalid_argument>([&] { solve(kBlas, broken, kStrong, [] {}); }), "shapes");
}

}  // namespace

int main() {
  for (Index rows : {1, 7, 40})
    for (Index cols : {1, 7, 90}) check_svt(rows, cols);
  check_hsic(1100, 3, 2);
  check_hsic(5, 30, 20);
  check_worked_example();
  check_agreement({4}, 3);
  check_agreement({1, 9}, 1);
  check_agreement({5, 2, 11, 3}, 8);
  check_abandoned_solves();
  std::puts("ok");
}
