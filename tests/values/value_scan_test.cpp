// What the scan makes of one tensor: the zeros of real models pass, and damage is named.
#include "values/value_scan.h"

#include <random>

#include "base/text.h"
#include "support/catch.h"
#include "support/folders.h"

namespace checkpoint::test {
namespace {

// A tensor of random finite values, none of whose bytes is zero.
struct Sample {
  explicit Sample(Shape extents, std::string tensor = "up.weight", DType stored = DType::kBF16)
      : name(std::move(tensor)),
        type(stored),
        shape(std::move(extents)),
        data(checked_byte_count(type, shape).value(), '\0') {
    std::mt19937 random(1);
    for (char& byte : data) byte = static_cast<char>(1 + random() % 100);
  }

  [[nodiscard]] std::size_t row() const { return shape.back() * byte_width(type); }
  void zero(std::size_t offset, std::size_t bytes) { data.replace(offset, bytes, bytes, '\0'); }

  // Scans it in blocks of two slices, last block first, behind a header of this size.
  [[nodiscard]] std::string faults(std::size_t header = 0) const {
    constexpr std::size_t kBlock = 8192;
    const TempDir work;
    const std::string file = std::string(header, 'h') + data;
    write_bytes(work / "file", file);
    TensorMap map(real_file_system(), work.path());
    map.add(name, type, shape, "file", header);
    ValueScan scan(map);
    for (std::size_t block = divide_up(file.size(), kBlock); block-- > 0;) {
      const std::string_view bytes = std::string_view(file).substr(block * kBlock, kBlock);
      for (std::size_t seen = 0; seen < bytes.size(); seen += kPageBytes)
        scan.scan("file", block * kBlock, bytes_of(bytes.substr(0, seen + kPageBytes)), seen);
    }
    std::vector<std::string> lines;
    for (const ValueFault& fault : scan.finish({}))
      lines.push_back((fault.kind == ValueFault::Kind::kZeroRows ? "note: " : "") +
                      fault.description);
    return joined(lines, "; ");
  }

  std::string name;
  DType type;
  Shape shape;
  std::string data;
};

}  // namespace

TEST_CASE("a NaN is named by its row, or its expert and row, even if two blocks share its bytes") {
  Sample matrix({100, 96});
  matrix.data.replace(8190, 2, "\xC0\x7F");
  CHECK(matrix.faults() == "NaN in row 42");
  CHECK(matrix.faults(/*header=*/1) == "NaN in row 42");

  Sample stack({5, 20, 96}, "mlp.experts.down_proj");
  stack.data.replace((3 * 20 + 17) * stack.row(), 2, "\x80\xFF");
  CHECK(stack.faults() == "infinity in expert 3, row 17");
  stack.name = "mlp.experts.7.conv";
  CHECK(stack.faults() == "infinity in row 3");
}

TEST_CASE("the halves of two finite values are not read as a NaN") {
  Sample matrix({100, 96});
  for (std::size_t i = 0; i < matrix.data.size(); i += 2) matrix.data.replace(i, 2, "\x7F\xC0");
  CHECK(matrix.faults(/*header=*/1).empty());
}

TEST_CASE("scales of zero are a matrix of zeros, however few they are") {
  Sample global({8, 100}, "mlp.experts.gate_up.weight_scale_2", DType::kF32);
  global.zero(20 * 4, 150 * 4);
  CHECK(global.faults().empty());
  global.zero(3 * global.row(), global.row());
  CHECK(global.faults(/*header=*/2800) == "expert 3 is all zeros");

  Sample single({}, "table.weight_scale");
  single.zero(0, 2);
  CHECK(single.faults() == "all zeros");
  single.name = "proj.input_scale";  // of an expert that calibration never reached
  CHECK(single.faults().empty());
}

TEST_CASE("one-byte scales are read as E8M0, and packed codes as no numbers") {
  Sample bytes({8, 16}, "q.weight", DType::kU8);
  bytes.data[35] = '\xFF';
  CHECK(bytes.faults().empty());
  bytes.name = "q.weight_scale.nvfp4_csf_fixed";
  CHECK(bytes.faults().empty());
  bytes.name = "q.weight_scale_inv";
  CHECK(bytes.faults() == "NaN in row 2");
}

TEST_CASE("a matrix or an expert of zeros is a fault, and a bias or a vector of zeros is none") {
  const auto zeroed = [](Sample sample) {
    sample.zero(0, sample.data.size());
    return sample.faults(/*header=*/24);
  };
  CHECK(zeroed(Sample({100, 96})) == "all zeros");
  CHECK(zeroed(Sample({2, 3})) == "all zeros");
  CHECK(zeroed(Sample({100, 96}, "gate_up_bias")).empty());
  CHECK(zeroed(Sample({9600})).empty());
  CHECK(zeroed(Sample({1, 9600})).empty());

  Sample stack({5, 50, 96}, "mlp.experts.down_proj");
  stack.zero(2 * 50 * stack.row(), 50 * stack.row());
  CHECK(stack.faults() == "expert 2 is all zeros");
}

TEST_CASE("a hole is found wherever one of its ends lies inside a row") {
  const std::size_t header = GENERATE(0U, 200U);
  // Rows have 768 bytes, so these are pages that start, or end, or do neither, with a row.
  const std::size_t page = GENERATE(3U, 4U, 5U);
  const std::size_t pages = GENERATE(2U, 17U);
  Sample matrix({200, 384});
  matrix.zero(page * 4096, pages * 4096);
  CAPTURE(header, page, pages);
  CHECK(matrix.faults(header).starts_with("a hole: "));
}

TEST_CASE("one page of zeros is found within a long row, and among many runs of unused rows") {
  Sample wide({8, 14336});
  wide.zero(8 * 4096, 4096);
  CHECK(wide.faults() == "a hole: 4.0 KiB of zeros, from row 1 to row 1");

  Sample table({4000, 160}, "shard_0.weight", DType::kE4M3);
  for (std::size_t row = 0; row < 3000; row += 100) table.zero(row * 160, 60 * 160);
  CHECK(table.faults().empty());
  table.zero(130 * 4096, 4 * 4096);
  CHECK(table.faults().starts_with("a hole: 16.0 KiB"));
}

TEST_CASE("the zeros of real models are no fault") {
  Sample matrix({400, 384});
  const std::size_t row = matrix.row();
  SECTION("unused vocabulary at the end, and dead rows") {
    matrix.zero(300 * row, 100 * row);
    matrix.zero(0, 30 * row);
    matrix.zero(101 * row, 57 * row);
  }
  SECTION("dead rows beside a row that starts with a zero value") {
    matrix.zero(100 * row, 50 * row + 2);
  }
  SECTION("padded rows and padded columns") {
    matrix.zero(300 * row, 100 * row);
    for (std::size_t i = 1; i <= 400; ++i) matrix.zero(i * row - 256, 256);
  }
  SECTION("dead rows beside a dying row, in which one value is left") {
    matrix.zero(100 * row, 50 * row + 500);
    matrix.zero(150 * row + 502, row - 502);
  }
  SECTION("a block of zeros from widening a model") {
    matrix = Sample({8, 14336});
    for (std::size_t i = 4; i < 8; ++i) matrix.zero(i * matrix.row(), matrix.row() / 2);
  }
  CHECK(matrix.faults().empty());
}

TEST_CASE("a mebibyte of whole zero rows is a note, except in a vocabulary") {
  Sample matrix({600, 2048});
  matrix.zero(100 * 4096, 256 * 4096);
  CHECK(matrix.faults() == "note: 1.0 MiB of zeros, from row 100 to row 355");
  matrix.name = "lm_head.weight";
  CHECK(matrix.faults().empty());
}

}  // namespace checkpoint::test
