// Compares each operation on each back end with its definition in double precision. The widths are
// not multiples of a vector's or a warp's, so the code for leftover values runs too.
#include <algorithm>
#include <array>
#include <complex>
#include <numeric>

#include "kernels/backends.h"
#include "support/catch.h"

namespace checkpoint::test {
namespace {

using namespace kernels;
using Index = std::size_t;

constexpr Dims kDims{5, 4, 38};

// Calls `compare` for each back end, and checks that the differences it notes in the Gap are small.
void on_every_backend(const std::function<void(Backend&, std::mt19937&, Gap&)>& compare) {
  for (const auto& backend : all_backends()) {
    std::mt19937 random(1);
    Gap gap;
    compare(*backend, random, gap);
    CAPTURE(backend->name());
    CHECK(gap.largest < 1e-5);
  }
}

void for_all(Dims dims, const std::function<void(Index token, Index group, Index value)>& visit) {
  for (Index i = 0; i < dims.items() * dims.width; ++i) {
    visit(i / dims.width / dims.groups, i / dims.width % dims.groups, i % dims.width);
  }
}

double sum(Index count, const std::function<double(Index)>& term) {
  double total = 0;
  for (Index i = 0; i < count; ++i) total += term(i);
  return total;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

TEST_CASE("the exponential is within a few units of the last place, and keeps NaN") {
  Gap gap;
  for (int step = -8000; step <= 8000; ++step) {
    const float x = static_cast<float>(step) / 100;
    gap.note(exponential(x) / std::exp(double{x}), 1);
  }
  CHECK(gap.largest < 0x1p-22);
  CHECK(std::isnan(exponential(NAN)));
  CHECK(sigmoid(1e30F) == 1);
  CHECK(sigmoid(-1e30F) < 1e-30);
}

TEST_CASE("normalizing") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    Array in(backend, kDims, random), weight(backend, kDims, random), out(backend, kDims, random);
    backend.run(Normalize{kDims, in.grid(), out.grid(), weight.grid(), 1, 0.25F});
    out.fetch();
    for_all(kDims, [&](Index t, Index g, Index i) {
      const double squares = sum(38, [&](Index k) { return in(t, g, k) * in(t, g, k); });
      gap.note(out(t, g, i), in(t, g, i) / std::sqrt(squares / 38 + 0.25) * (1 + weight(t, g, i)));
    });
  });
}

TEST_CASE("blending") {
  const Gate kind = GENERATE(Gate::kNone, Gate::kSigmoid, Gate::kSilu);
  const bool adds_by_group = GENERATE(false, true);
  on_every_backend([&](Backend& backend, std::mt19937& random, Gap& gap) {
    Array in(backend, kDims, random), gate(backend, kDims, random), out(backend, kDims, random);
    std::vector<double> expected;
    for_all(kDims, [&](Index t, Index g, Index i) {
      const double x = 3.0 * gate(t, g, adds_by_group ? 0 : i);
      const double opened = kind == Gate::kNone ? 1 : logistic(x) * (kind == Gate::kSilu ? x : 1);
      expected.push_back((adds_by_group ? out(t, g, i) : 0) + 2 * in(t, g, i) * opened);
    });
    const Write write = adds_by_group ? Write::kAccumulate : Write::kAssign;
    const GateScope scope = adds_by_group ? GateScope::kPerGroup : GateScope::kPerValue;
    backend.run(ScaleAndGate{kDims, in.grid(), out.grid(), write, 2, kind, gate.grid(), 3, scope});
    out.fetch();
    auto next = expected.begin();
    for_all(kDims, [&](Index t, Index g, Index i) { gap.note(out(t, g, i), *next++); });
  });
}

TEST_CASE("rotating") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    Array values(backend, kDims, random), angles(backend, {5, 1, 38}, random);
    std::vector<double> expected;
    for_all(kDims, [&](Index t, Index g, Index i) {
      const Index k = i % 19;
      const std::complex<double> turned =
          std::complex<double>(values(t, g, k), values(t, g, k + 19)) *
          std::complex<double>(angles(t, 0, k), angles(t, 0, k + 19));
      expected.push_back(i < 19 ? turned.real() : turned.imag());
    });
    backend.run(Rotate{kDims, values.grid(), angles.grid()});
    values.fetch();
    auto next = expected.begin();
    for_all(kDims, [&](Index t, Index g, Index i) { gap.note(values(t, g, i), *next++); });
  });
}

TEST_CASE("tokens go out to an expert, and come back by their weights") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    const std::array<Assignment, 2> shares = {{{3, 0.5F}, {1, 2}}};
    const Memory stored = backend.allocate(sizeof shares);
    backend.upload(std::as_bytes(std::span(shares)), stored.get());
    const auto* assignments = reinterpret_cast<const Assignment*>(stored.get());
    const Dims few{2, 1, 38};
    Array all(backend, {5, 1, 38}, random), packed(backend, few, random);
    const std::array<double, 5> factors = {1, 3, 1, 1.5, 1};
    std::vector<double> expected;
    for_all({5, 1, 38},
            [&](Index t, Index, Index i) { expected.push_back(factors.at(t) * all(t, 0, i)); });
    backend.run(Dispatch{few, assignments, all.grid(), packed.grid(), Direction::kGather});
    backend.run(Dispatch{few, assignments, all.grid(), packed.grid(), Direction::kScatterAdd});
    all.fetch();
    auto next = expected.begin();
    for_all({5, 1, 38}, [&](Index t, Index, Index i) { gap.note(all(t, 0, i), *next++); });
  });
}

TEST_CASE("the signed root of a dot product") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    Array left(backend, kDims, random), right(backend, kDims, random),
        out(backend, {5, 4, 1}, random);
    backend.run(SignedRootDot{kDims, left.grid(), right.grid(), out.grid()});
    out.fetch();
    for_all({5, 4, 1}, [&](Index t, Index g, Index) {
      const double dot = sum(38, [&](Index k) { return left(t, g, k) * right(t, g, k); });
      gap.note(out(t, g, 0) * std::abs(out(t, g, 0)), dot / std::sqrt(38));
    });
  });
}

TEST_CASE("a convolution carries its past from one call to the next") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    const Dims dims{9, 1, 300};
    Array in(backend, dims, random), out(backend, dims, random);
    Array weight(backend, {300, 1, 3}, random), past(backend, {4, 1, 300}, random);
    for (const auto& [first, count] : {std::pair<Index, Index>{0, 1}, {1, 6}, {7, 2}}) {
      backend.run(Convolve{count, 300, 3, 2, weight.grid().data, past.grid(),
                           in.grid().from_token(first), out.grid().from_token(first)});
    }
    out.fetch();
    for_all(dims, [&](Index t, Index, Index c) {
      const double x = sum(3, [&](Index tap) {
        const Index time = t + 2 * tap;
        return weight(c, 0, tap) * (time < 4 ? past(time, 0, c) : in(time - 4, 0, c));
      });
      gap.note(out(t, 0, c), x * logistic(x));
    });
  });
}

TEST_CASE("the delta rule") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    Array queries(backend, {5, 2, 38}, random), keys(backend, {5, 2, 38}, random);
    Array values(backend, kDims, random), out(backend, kDims, random);
    Array scalars(backend, {5, 2, 4}, random), learned(backend, {2, 1, 4}, random);
    Array state(backend, {4, 38, 38}, random);
    for_all({5, 2, 38}, [&](Index t, Index g, Index i) { keys(t, g, i) /= 4; });
    keys.send();
    backend.run(DeltaRule{5, 4, 2, 38, queries.grid(), keys.grid(), values.grid(), scalars.grid(),
                          scalars.grid().from_value(4), learned.grid().at(0), learned.grid().at(1),
                          state.grid().data, out.grid()});
    out.fetch();
    for_all(kDims, [&](Index t, Index h, Index v) {
      const double step = std::log1p(std::exp(scalars(t, 1, h) + learned(0, 0, h)));
      const auto decay = static_cast<float>(std::exp(-std::exp(learned(1, 0, h)) * step));
      for (Index k = 0; k < 38; ++k) state(h, v, k) *= decay;
      const double known = sum(38, [&](Index k) { return state(h, v, k) * keys(t, h / 2, k); });
      const auto news = static_cast<float>(logistic(scalars(t, 0, h)) * (values(t, h, v) - known));
      for (Index k = 0; k < 38; ++k) state(h, v, k) += news * keys(t, h / 2, k);
      gap.note(out(t, h, v),
               sum(38, [&](Index k) { return state(h, v, k) * queries(t, h / 2, k); }));
    });
  });
}

TEST_CASE("attention: whole, in a window, and over chosen blocks") {
  constexpr Index kStart = 36;
  const std::string sight = GENERATE("whole", "window", "blocks");
  CAPTURE(sight);
  on_every_backend([&](Backend& backend, std::mt19937& random, Gap& gap) {
    Array queries(backend, kDims, random), out(backend, kDims, random);
    Array keys(backend, {41, 2, 38}, random), values(backend, {41, 2, 38}, random);
    Array chosen(backend, {5, 1, 10}, random);
    for_all({5, 1, 10}, [&](Index t, Index, Index b) { chosen(t, 0, b) = (t + b) % 3 != 0; });
    chosen.send();
    backend.run(Attend{kDims, kStart, 2, sight == "window" ? 19U : 0U, queries.grid(), keys.grid(),
                       values.grid(), out.grid(), sight == "blocks" ? chosen.grid() : Grid{}, 4});
    out.fetch();
    std::vector<double> weights;
    for_all(kDims, [&](Index t, Index h, Index i) {
      const Index end = kStart + t + 1;
      if (i == 0) weights.clear();
      for (Index p = weights.size(); p < end; ++p) {
        const bool hidden = (sight == "window" && p + 19 < end) ||
                            (sight == "blocks" && p / 4 < end / 4 && chosen(t, 0, p / 4) == 0);
        const double score = sum(38, [&](Index k) { return queries(t, h, k) * keys(p, h / 2, k); });
        weights.push_back(hidden ? 0 : std::exp(score / std::sqrt(38)));
      }
      gap.note(out(t, h, i), sum(end, [&](Index p) { return weights[p] * values(p, h / 2, i); }) /
                                 sum(end, [&](Index p) { return weights[p]; }));
    });
  });
}

TEST_CASE("the best blocks are chosen, and of equal ones the earliest") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    const Dims dims{5, 1, 38};  // with one head, half of the scores are zero
    Array queries(backend, dims, random), keys(backend, {40, 1, 38}, random);
    Array scores(backend, {5, 1, 40}, random), chosen(backend, {5, 1, 40}, random);
    backend.run(
        ChooseBlocks{dims, 75, 2, 30, queries.grid(), keys.grid(), scores.grid(), chosen.grid()});
    chosen.fetch();
    for (Index t = 0; t < 5; ++t) {
      std::vector<Index> order((76 + t) / 2);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(), [&](Index b) {
        return std::max(0.0, sum(38, [&](Index k) { return queries(t, 0, k) * keys(b, 0, k); }));
      });
      for (Index rank = 0; rank < order.size(); ++rank)
        gap.note(chosen(t, 0, order[rank]), rank < 30);
    }
  });
}

TEST_CASE("blocks are ranked only once every lane can see the last score") {
  on_every_backend([](Backend& backend, std::mt19937& random, Gap& gap) {
    const Dims one{1, 1, 1};
    Array query(backend, one, random), keys(backend, {2, 1, 1}, random);
    Array scores(backend, {1, 1, 2}, random), chosen(backend, {1, 1, 2}, random);
    query(0, 0, 0) = keys(1, 0, 0) = 1;
    keys(0, 0, 0) = 2;
    scores(0, 0, 1) = 100;  // a stale score that would win if it were read too early
    for (Array* changed : {&query, &keys, &scores}) changed->send();
    backend.run(
        ChooseBlocks{one, 1, 1, 1, query.grid(), keys.grid(), scores.grid(), chosen.grid()});
    gap.note(chosen.fetch()(0, 0, 0), 1);
  });
}

TEST_CASE("the check for finite values keeps the first step that saw a NaN or an infinity") {
  const float bad = GENERATE(NAN, INFINITY, -INFINITY);
  const Index where = GENERATE(3U, 37U);
  on_every_backend([&](Backend& backend, std::mt19937& random, Gap& gap) {
    Array values(backend, kDims, random);
    const Memory first = backend.allocate(sizeof(std::uint32_t));
    for (std::uint32_t step = 1; step <= 3; ++step) {
      values(4, 2, where) = step == 1 ? 3e38F : bad;
      values.send();
      backend.run(
          CheckFinite{kDims, values.grid(), reinterpret_cast<std::uint32_t*>(first.get()), step});
    }
    std::uint32_t found = 0;
    backend.download(first.get(), std::as_writable_bytes(std::span(&found, 1)));
    gap.note(found, 2);
  });
}

}  // namespace
}  // namespace checkpoint::test
