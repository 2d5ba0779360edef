#include "ops/repair/sample.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"

namespace checkpoint {
namespace {

constexpr std::size_t kPiecesPerRole = 48;
constexpr std::uint64_t kPieceBytes = 28 << 10;  // spans at most eight pages, however it is aligned

// How many output bytes from `offset` on can be made by reading about as many source bytes. Returns
// 0 for a large transposed matrix, which would have to be read in full, and for zero fill, which
// comes from no source.
std::uint64_t cheap_bytes_at(const Content& content, std::uint64_t offset) {
  const Extent& extent = *std::ranges::upper_bound(content.extents, offset, {}, &Extent::end);
  if (const auto* derived = std::get_if<Derived>(&extent.origin)) {
    const auto is_large = [](const OperandRange& operand) {
      return operand.whole && operand.bytes > kPieceBytes;
    };
    if (std::ranges::any_of(derived->operands, is_large)) return 0;
  }
  return std::holds_alternative<Zeros>(extent.origin) ? 0 : extent.end() - offset;
}

// For each file role, the first usable piece of each tensor.
std::map<FileRole, std::vector<SamplePiece>> candidates_of(
    const Target& target, const Survey& survey,
    const std::function<bool(const BlockState&)>& usable) {
  // Skip the I64 hash constants: they follow from the config, so they are the same in every model
  // of this shape. A tensor is also added to this set once it has a piece.
  std::set<std::string_view> skipped;
  for (const FtwTensor& tensor : target.index.tensors) {
    if (tensor.dtype == DType::kI64) skipped.insert(tensor.name);
  }
  std::map<FileRole, std::vector<SamplePiece>> candidates;
  for (const BlockState& state : survey) {
    if (!usable(state)) continue;
    const Block& block = state.block;
    const OutputFile& file = target.plan.files[block.file];
    for (const Segment& segment : segments_of(file.layout, block.offset, block.bytes)) {
      const Region& region = file.layout.regions[segment.region];
      const Fill& fill = file.fills[segment.region];
      if (region.kind != RegionKind::kTensor || !fill.content) continue;
      const std::uint64_t bytes =
          std::min({kPieceBytes, segment.bytes,
                    cheap_bytes_at(*fill.content, fill.skip + segment.offset - region.offset)});
      if (bytes > 0 && skipped.insert(region.name).second)
        candidates[file.layout.role].push_back(
            {{block.file, block.number, segment.offset, bytes}, region.name});
    }
  }
  return candidates;
}

}  // namespace

std::vector<SamplePiece> take_sample(ReadOnlyFileSystem& fs, const Target& target,
                                     const Survey& survey,
                                     const std::function<bool(const BlockState&)>& usable,
                                     const Context& context) {
  std::vector<SamplePiece> sample;
  std::vector<Block> pieces;
  for (const auto& [role, candidates] : candidates_of(target, survey, usable)) {
    const std::size_t count = std::min(candidates.size(), kPiecesPerRole);
    for (std::size_t i = 0; i < count; ++i)
      pieces.push_back(sample.emplace_back(candidates[i * candidates.size() / count]).piece);
  }
  if (sample.empty()) return sample;
  for_each_block(
      target.plan, {"comparing", pieces}, context, [&](std::size_t place, BlockBuffers& buffers) {
        const Block& piece = pieces[place];
        const Bytes found = buffers.read(fs, target.existing[piece.file].path, piece, piece.bytes);
        sample[place].is_zeros = is_zeros(found);
        sample[place].is_same = same_bytes(found, buffers.gather(piece));
      });
  return sample;
}

std::set<std::size_t> find_misplaced_shards(const Directory& directory, const Target& target,
                                            const Context& context) {
  constexpr std::size_t kHeadBytes = 256;
  std::vector<Block> heads;
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    const FileLayout& layout = target.plan.files[i].layout;
    if (layout.role == FileRole::kShard && layout.size() > 0)
      heads.push_back({i, 0, 0, kHeadBytes});
  }
  std::vector<std::string> wanted(heads.size());
  for_each_block(target.plan, {"comparing", heads}, context,
                 [&](std::size_t place, BlockBuffers& buffers) {
                   const Bytes head = buffers.gather(heads[place]);
                   if (!is_zeros(head)) wanted[place] = to_hex(digest_of(head));
                 });

  std::map<std::string, std::string> found;  // the digest of each file's head, by its name
  std::set<std::string> foreign;             // files that begin as JSON or safetensors do
  for (const ListedFile& file : directory.listing.files) {
    if (!file.info.is_file() || file.info.size == 0) continue;
    const std::string head = FileReader(*directory.fs, directory.folder() / file.name)
                                 .read_text(0, std::min<std::uint64_t>(kHeadBytes, file.info.size));
    found[file.name] = hex_digest_of(head);
    if (is_utf8(head.substr(std::min(head.size(), sizeof(std::uint64_t)))) &&
        head.find('"') != std::string::npos)
      foreign.insert(file.name);
  }
  std::set<std::string_view> all_found;
  for (const auto& [name, digest] : found) all_found.insert(digest);
  const std::set<std::string_view> all_wanted(wanted.begin(), wanted.end());

  std::set<std::size_t> misplaced;
  for (std::size_t i = 0; i < heads.size(); ++i) {
    const std::string& name = target.plan.files[heads[i].file].layout.name;
    const auto own = found.find(name);
    if (own == found.end() || own->second == wanted[i]) continue;
    if (all_found.contains(wanted[i]) || all_wanted.contains(own->second) || foreign.contains(name))
      misplaced.insert(heads[i].file);
  }
  return misplaced;
}

}  // namespace checkpoint
