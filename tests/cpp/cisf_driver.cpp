// Runs SVT, HSIC and both CISF solvers in both forms on the system's LAPACK, for the sanitizers to
// watch, and checks each against a known answer or against another route to it.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <numeric>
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
Blas::Sytrd<double> dsytrd_;
Blas::Sytrd<float> ssytrd_;
Blas::Ormtr<double> dormtr_;
Blas::Ormtr<float> sormtr_;
Blas::Gesdd dgesdd_;
Blas::Potrf dpotrf_;
Blas::Potrs dpotrs_;
}

namespace {

const Blas kBlas{dgemm_,  dsyrk_,  dsyevd_, dsytrd_, ssytrd_,
                 dormtr_, sormtr_, dgesdd_, dpotrf_, dpotrs_};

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
    Matrix filter;
    svt.filter(product(a, a.t()), threshold, 3, filter);
    require(squared_distance(product(filter, a), out) < 1e-16, "SVT as a filter");
  }
}

void check_hsic(Index n, Index p, Index q) {
  const Matrix a = noise(p, n), b = noise(q, n);
  Matrix cross;
  const double expected = centred_hsic(kBlas, centred(a), centred(b), cross);
  require(near(hsic(kBlas, a.t(), Matrix(b.t())), expected, 1e-12 * expected), "HSIC");
}

enum class Form { kStatistics, kSamples, kDual };

// The set-up, which the package does in Python. Views and labels have samples as columns.
class Prepared {
 public:
  Prepared(const std::vector<Matrix>& views, const Matrix& labels) : labels_(centred(labels)) {
    for (const Matrix& view : views) views_.push_back(centred(view, 1.0 / view.rows()));
  }

  // It points into this object.
  cisf::Problem problem(Form form) const {
    Matrix label_covariance = product(labels_, labels_.t());
    std::vector<double> variances(labels_.rows());
    eigh(kBlas, label_covariance, variances.data());
    cisf::Problem problem{{}, {}, {}, dot(labels_, labels_), variances.back()};
    for (const Matrix& x : views_) problem.views.push_back(regression(x, form == Form::kDual));
    if (form == Form::kStatistics)
      problem.covariance = covariance();
    else
      problem.labels = MatrixRef(labels_);
    return problem;
  }

 private:
  cisf::View regression(const Matrix& x, bool dual) const {
    const Matrix& matrix = held_.emplace_back(dual ? product(x.t(), x) : product(x, x.t()));
    const Matrix target = dual ? labels_ : product(labels_, x.t());
    const double ridge =
        cisf::cross_validated_ridge(kBlas, dual, matrix, target, dot(labels_, labels_), x.cols());
    Matrix& factor = held_.emplace_back(matrix);
    for (Index k = 0; k < factor.rows(); ++k) factor(k, k) += ridge;
    require(factorize(kBlas, factor), "a ridge makes a view positive definite");
    std::vector<Index> rows(x.cols());
    std::iota(rows.begin(), rows.end(), 0);
    return {dual, matrix, factor, target, ridge, rows, x.t()};
  }

  MatrixRef covariance() const {
    std::vector<double> entries;
    for (const Matrix& x : views_) entries.insert(entries.end(), x.data(), x.data() + x.size());
    const Index n = labels_.cols();
    const MatrixRef stacked{entries.data(), static_cast<Index>(entries.size()) / n, n, n};
    return held_.emplace_back(product(stacked, stacked.t()));
  }

  Matrix labels_;
  std::vector<Matrix> views_;
  mutable std::deque<Matrix> held_;
};

const cisf::Options kStrong{0.3, 0.2, 0.3, 0.5, 0.1, 1e-11, 20000, true, true, true, false, false};

// Descent in each form, and multipliers on samples.
std::vector<cisf::Solution> solve_every_way(const Prepared& data, cisf::Options options) {
  std::vector<cisf::Solution> solutions;
  for (Form form : {Form::kStatistics, Form::kSamples, Form::kDual, Form::kSamples}) {
    options.multipliers = solutions.size() == 3;
    solutions.push_back(solve(kBlas, data.problem(form), options, [] {}));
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

Prepared random_problem(const std::vector<Index>& widths, Index label_count) {
  const Matrix labels = noise(label_count, 30);
  std::vector<Matrix> views;
  for (Index width : widths) {
    views.push_back(noise(width, 30));
    add_scaled(product(noise(width, label_count), labels), 1, views.back());
  }
  return {views, labels};
}

void check_agreement(const std::vector<Index>& widths, Index label_count) {
  const Prepared data = random_problem(widths, label_count);
  std::vector<cisf::Options> variants(8, kStrong);
  variants[7].joint = true;
  variants[1].common = variants[2].individual = variants[3].label_correlation = false;
  variants[4].alpha = variants[5].beta = variants[6].gamma = 0;
  for (const cisf::Options& options : variants) {
    const std::vector<cisf::Solution> solutions = solve_every_way(data, options);
    for (const cisf::Solution& found : solutions) {
      require(near(found.objective.back(), solutions[0].objective.back(), 1e-8), "objectives");
      require(squared_distance(found.overlap, solutions[0].overlap) < 1e-14, "fused scores");
      if (options.joint && widths.size() > 1)
        require(near(found.joint->variance, solutions[0].joint->variance, 1e-7), "joint scores");
    }
  }
}

// A matrix and its tridiagonal form act alike, in either precision.
template <class Real>
void check_reduction(Index order, Index count, double tolerance) {
  const Matrix x = centred(noise(order, 50)), a = product(x, x.t());
  Matrix rows = noise(count, order), found;
  const Matrix expected = product(rows, a);
  linalg::Reduction<Real> reduction(kBlas, a);
  reduction.rotate(rows);
  multiply(rows, reduction.tridiagonal(), found);
  reduction.rotate_back(found);
  require(squared_distance(found, expected) < linalg::square(tolerance), "reduction");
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
  const Prepared data = random_problem({3, 4}, 2);
  struct Interrupt {};
  int polls = 0;
  const auto poll = [&] {
    if (++polls == 9) throw Interrupt();
  };
  const cisf::Problem sound = data.problem(Form::kSamples);
  require(throws<Interrupt>([&] { solve(kBlas, sound, kStrong, poll); }), "interrupt");
  cisf::Problem broken = sound;
  broken.views[0].rows.back() = 30;
  require(throws<std::invalid_argument>([&] { solve(kBlas, broken, kStrong, [] {}); }), "shapes");
}

}  // namespace

int main() {
  for (Index rows : {1, 7, 40})
    for (Index cols : {1, 7, 90}) check_svt(rows, cols);
  check_hsic(1100, 3, 2);
  check_hsic(5, 30, 20);
  for (Index order : {1, 2, 70}) {
    check_reduction<double>(order, 3, 1e-12);
    check_reduction<float>(order, 20, 1e-3);
  }
  check_worked_example();
  check_agreement({4}, 3);
  check_agreement({1, 9}, 1);
  check_agreement({5, 2, 11, 3}, 8);
  check_agreement({20, 15}, 2);
  check_abandoned_solves();
  std::puts("ok");
}
