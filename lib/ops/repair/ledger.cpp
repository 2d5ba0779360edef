#include "ops/repair/ledger.h"

#include <algorithm>
#include <mutex>

#include "base/limits.h"
#include "inputs/serving_files.h"
#include "plan/draft.h"

namespace checkpoint {
namespace {

// What the survey shows of one item.
struct SegmentSummary {
  bool is_offered = false;
  bool is_shared = false;       // its file is the donor's own
  bool may_have_moved = false;  // so bytes without a checksum cannot be left unchecked
  bool has_loss = false;
  bool has_guessed_place = false;  // neither the index nor the checksums say where it lies
  bool fails_checksum = false;
  std::map<SegmentState, std::uint64_t> bytes;
  // Of the segments with a usable checksum: whether the repair would leave the recorded bytes.
  std::optional<RecordMatch> record;
  bool has_unrecorded_part = false;
  bool is_compared = true;

  [[nodiscard]] bool has(SegmentState state) const { return bytes.contains(state); }
  [[nodiscard]] std::uint64_t bytes_in(SegmentState state) const {
    return has(state) ? bytes.at(state) : 0;
  }
  [[nodiscard]] bool differs() const {
    return has_loss ||
           std::ranges::any_of(bytes, [](const auto& each) { return needs_mending(each.first); });
  }
};

using Summaries = std::map<std::string, SegmentSummary, std::less<>>;

// Enters what the headers show.
void list_items(const LedgerInputs& inputs, Ledger& ledger, Summaries& summaries) {
  const Target& target = inputs.target;
  std::set<std::pair<std::uint64_t, std::uint64_t>> donor_inodes;
  for (const SourceFile& source : target.plan.sources) {
    if (source.info().exists()) donor_inodes.emplace(source.info().device, source.info().inode);
  }
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    const OutputFile& file = target.plan.files[i];
    const auto& [path, info, in_place] = target.existing[i];
    // An empty file has no region.
    if (file.layout.role == FileRole::kCopy) ledger.items[file.layout.name].role = FileRole::kCopy;
    for (std::size_t region = 0; region < file.fills.size(); ++region) {
      const std::string* name = item_name(file.layout, file.layout.regions[region]);
      if (name == nullptr) continue;
      Item& item = ledger.items[*name];
      const Fill& fill = file.fills[region];
      item.role = file.layout.role;
      if (fill.content && fill.skip == 0) item.sources.merge(fill.content->sources());
      SegmentSummary& summary = summaries[*name];
      summary.is_offered = fill.content != nullptr;
      summary.is_shared |= info.exists() && donor_inodes.contains({info.device, info.inode});
      summary.may_have_moved |=
          inputs.directory.journal || !in_place || inputs.recorded.file(i) != nullptr;
    }
  }
  for (const std::string& name : target.newly_placed) summaries[name].has_guessed_place = true;
}

void sum_up_block(const FileLayout& layout, const BlockState& state,
                  const RecordedDigests& recorded, Summaries& summaries) {
  using enum SegmentState;
  const std::vector<Segment> segments = segments_of(layout, state.block.offset, state.block.bytes);
  const std::vector<RecordedDigest> digests = recorded.digests_of(state.block);
  const bool is_examined = !state.segments.empty();
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const std::string* name = item_name(layout, layout.regions[segments[i].region]);
    if (name == nullptr) continue;
    SegmentSummary& summary = summaries[*name];
    const SegmentState found = is_examined ? state.segments[i] : kBlank;
    summary.bytes[found] += segments[i].bytes;
    summary.has_loss |=
        found == kBlank || found == kDamaged || found == kOlderForm || state.not_finite.contains(i);

    const auto& [digest, grounds, binds] = digests[i];
    summary.is_compared &= !binds;
    if (digest == nullptr || (!is_examined && !binds)) {
      summary.has_unrecorded_part = true;
      continue;
    }
    summary.fails_checksum |= state.own_digests.contains(i) && state.own_digests.at(i) != *digest;
    // The mender writes no segment that contradicts a binding digest, examined or not.
    const bool is_same = !is_examined || *digest == state.digests[i];
    summary.record = {grounds, is_same && summary.record.value_or(RecordMatch()).is_same};
  }
}

Facts facts_of_tensor(const SegmentSummary& summary, const Item& item,
                      const RecordedDigests& recorded) {
  using enum SegmentState;
  Facts facts{.is_compared = summary.is_compared};
  if (const std::optional<RecordMatch>& record = summary.record) {
    facts.recorded = record->grounds;
    const bool binds = recorded.binds(record->grounds) || !summary.is_offered;
    if (!record->is_same) facts.checksum = binds ? Checksum::kDisagrees : Checksum::kGivesWay;
    if (record->is_same && !summary.has_unrecorded_part) facts.checksum = Checksum::kAgrees;
  }

  if (!summary.is_offered) {
    facts.offer = Offer::kNothing;
  } else if (summary.is_shared) {
    facts.offer = Offer::kSameFile;
  } else if (summary.has(kNotFiniteInDonor)) {
    facts.offer = Offer::kNotFinite;
  } else if (item.sources.empty()) {
    facts.offer = Offer::kZeros;
  }

  const bool has_only_own_bytes = !summary.is_offered || summary.is_shared;
  const bool is_lost =
      summary.has_loss || summary.fails_checksum ||
      (has_only_own_bytes && facts.checksum == Checksum::kDisagrees) ||
      (!summary.is_offered && summary.may_have_moved && facts.checksum != Checksum::kAgrees);
  if (summary.has(kTuned) || summary.has(kDiffers)) {
    facts.found =
        summary.bytes_in(kTuned) > summary.bytes_in(kDiffers) ? Found::kTuned : Found::kNoise;
    facts.is_partly_lost = is_lost || summary.has_guessed_place;
  } else if (is_lost || (summary.has_guessed_place && summary.differs())) {
    facts.found = Found::kLost;
  } else if (summary.differs()) {
    facts.found = Found::kFewBytesDiffer;
  } else if (facts.checksum == Checksum::kAgrees) {
    facts.found = Found::kPassesChecksum;
  } else {
    facts.found = summary.is_offered ? Found::kEqualsDonor : Found::kUnchecked;
  }
  return facts;
}

// A small file that differs from the donor's is either broken or edited by the user. Returns why it
// is broken, or an empty string if it looks edited.
std::string why_broken(const Directory& directory, const ModelFolder& donor,
                       const std::string& name) {
  ReadOnlyFileSystem& fs = *directory.fs;
  const Path ours = directory.folder() / name;
  const Path theirs = donor.folder() / donor.original_of(name);
  if (directory.is_accepted(name) && directory.is_as_recorded(name) == true) return "";
  if (name.ends_with(".json")) {
    const bool broken = input_fault([&] { read_json(fs, ours); }) &&
                        !input_fault([&] { read_json(*donor.fs, theirs); });
    const bool is_stub =
        name == "tokenizer.json" && input_fault([&] { require_tokenizer(fs, directory.listing); });
    return broken || is_stub ? "is not valid" : "";
  }
  if (directory.is_as_recorded(name) == true) return "";
  // An interrupted copy is a prefix of the original that ends on a page boundary, which an edited
  // file hardly ever is.
  const std::uint64_t size = fs.info(ours, Links::kFollow).size;
  const bool cut = size % kPageBytes == 0 && size < donor.fs->info(theirs, Links::kFollow).size &&
                   size <= limit::kJsonBytes &&
                   read_file(fs, ours, size) == FileReader(*donor.fs, theirs).read_text(0, size);
  return cut ? "is cut short" : "";
}

void enter_small_file(const LedgerInputs& inputs, std::size_t file, const SegmentSummary& summary,
                      Item& item) {
  const Directory& directory = inputs.directory;
  const FileLayout& layout = inputs.target.plan.files[file].layout;
  const ExistingFile& existing = inputs.target.existing[file];
  const std::string& name = layout.name;
  const bool is_there = existing.path == directory.folder() / name;
  const bool is_same = is_there && existing.info.size == layout.size() && !summary.differs();
  const bool may_be_replaced = !is_same && may_write_under(*directory.fs, directory.folder(), name);
  if (may_be_replaced && is_there) item.fault = inputs.why_restored(name);
  if (may_be_replaced && is_there && item.fault.empty())
    item.fault = why_broken(directory, inputs.donor.model, name);
  const bool is_lost = may_be_replaced && (!is_there || !item.fault.empty());

  Facts& facts = item.facts = {.is_small_file = true, .is_compared = is_same};
  if (const FileChecksums* record = inputs.recorded.file(file)) {
    facts.recorded = record->weakest_grounds().value_or(Grounds::kDownload);
    // A file that was broken when it was converted is not worth insisting on.
    const bool binds = is_lost && inputs.recorded.binds(*facts.recorded) &&
                       may_matter_when_serving(name) && directory.is_as_recorded(name) == false;
    const bool agrees = record->layout == layout && summary.record.value_or(RecordMatch()).is_same;
    facts.checksum = agrees  ? Checksum::kAgrees
                     : binds ? Checksum::kDisagrees
                             : Checksum::kGivesWay;
    // The checksum is of the user's version, and says nothing of the original.
    if (is_lost && !agrees && directory.is_accepted(name)) facts.checksum = Checksum::kNone;
  }
  if (inputs.target.added_copies.contains(name)) facts.offer = Offer::kNewFile;
  if (summary.is_shared && is_same) facts.offer = Offer::kSameFile;
  if (is_lost) {
    facts.found = Found::kLost;
  } else if (!is_same || facts.checksum == Checksum::kGivesWay) {
    facts.found = directory.is_as_recorded(name) == true ? Found::kPassesChecksum : Found::kEdited;
  }
}

// A plan of the recorded files, in which only the tensors in `contents` are filled in.
Plan plan_recorded_files(const Plan& target, const Checksums& stored,
                         std::map<std::string_view, Fill> contents) {
  std::map<std::string_view, std::uint64_t> recorded_bytes;
  for (const FileChecksums& file : stored.files) {
    for (const Region& region : file.layout.regions) {
      if (region.kind == RegionKind::kTensor) recorded_bytes[region.name] += region.bytes;
    }
  }
  std::erase_if(contents, [&](const auto& entry) {
    return recorded_bytes[entry.first] != entry.second.content->size();
  });
  Plan plan{.sources = target.sources, .block_bytes = stored.block_bytes};
  for (const FileChecksums& file : stored.files) {
    OutputFile& planned = plan.files.emplace_back(OutputFile{file.layout});
    for (const Region& region : file.layout.regions) {
      const auto next =
          region.kind == RegionKind::kTensor ? contents.find(region.name) : contents.end();
      planned.fills.push_back(next == contents.end() ? Fill() : next->second);
      if (next != contents.end()) next->second.skip += region.bytes;
    }
  }
  return plan;
}

std::vector<Block> blocks_with_content(const Plan& plan) {
  std::vector<Block> blocks;
  for (std::size_t i = 0; i < plan.files.size(); ++i)
    append_blocks(blocks, i, plan.files[i].layout.size(), plan.block_bytes);
  std::erase_if(blocks, [&](const Block& block) {
    const OutputFile& file = plan.files[block.file];
    return std::ranges::none_of(
        segments_of(file.layout, block.offset, block.bytes),
        [&](const Segment& segment) { return file.fills[segment.region].content != nullptr; });
  });
  return blocks;
}

}  // namespace

std::set<std::string> Ledger::names_with(Action action) const {
  std::set<std::string> names;
  for (const auto& [name, item] : items) {
    if (decide(item.facts, standing).action == action) names.insert(name);
  }
  return names;
}

std::set<std::string> Ledger::restored_small_files() const {
  std::set<std::string> names = names_with(Action::kRestore);
  std::erase_if(names,
                [&](const std::string& name) { return !items.at(name).facts.is_small_file; });
  return names;
}

std::set<std::string> Ledger::taken_on_trust() const {
  std::set<std::string> names;
  for (const auto& [name, item] : items) {
    if (decide(item.facts, standing).is_on_trust) names.insert(name);
  }
  return names;
}

bool Ledger::shows_other_model() const {
  return standing.kinship == Kinship::kBaseOfSome || standing.kinship == Kinship::kBaseOfMost ||
         std::ranges::any_of(items, [](const auto& each) { return each.second.differs_in_donor; });
}

const std::string* item_name(const FileLayout& layout, const Region& region) {
  if (!has_grounds(layout, region)) return nullptr;
  return layout.role == FileRole::kCopy ? &layout.name : &region.name;
}

Ledger make_ledger(const LedgerInputs& inputs, const Survey& survey, const Context& context) {
  const Target& target = inputs.target;
  Ledger ledger{.standing = {.is_download = inputs.donor.download != nullptr}};
  Summaries summaries;
  list_items(inputs, ledger, summaries);
  for (const BlockState& state : survey)
    sum_up_block(target.plan.files[state.block.file].layout, state, inputs.recorded, summaries);

  if (const std::optional<Checksums>& stored = inputs.directory.checksums().value) {
    std::set<std::string> undecided;
    for (const auto& [name, summary] : summaries) {
      if (summary.has_unrecorded_part && summary.record.value_or(RecordMatch()).is_same)
        undecided.insert(name);
    }
    for (const auto& [name, match] : match_with_checksums(target, *stored, undecided, context)) {
      summaries[name].record = match;
      summaries[name].has_unrecorded_part = false;
    }
  }

  for (auto& [name, item] : ledger.items) {
    if (item.role == FileRole::kCopy) continue;
    item.facts = facts_of_tensor(summaries[name], item, inputs.recorded);
    // What an interrupted repair wrote of a new head is not the directory's own.
    if (target.adds_draft && is_draft_tensor(name) && summaries[name].differs())
      item.facts.found = Found::kLost;
    item.needs_copy = summaries[name].may_have_moved && item.facts.checksum != Checksum::kAgrees;
    item.differs_in_donor = summaries[name].has(SegmentState::kDonorDiffers);
    item.facts.is_auxiliary = target.forms.contains(name) && target.forms.at(name).is_auxiliary;
  }
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    const FileLayout& layout = target.plan.files[i].layout;
    if (layout.role == FileRole::kCopy)
      enter_small_file(inputs, i, summaries[layout.name], ledger.items[layout.name]);
  }
  return ledger;
}

std::map<std::string, RecordMatch> match_with_checksums(const Target& target,
                                                        const Checksums& stored,
                                                        const std::set<std::string>& tensors,
                                                        const Context& context) {
  std::map<std::string_view, Fill> contents;
  for (const OutputFile& file : target.plan.files) {
    for (std::size_t i = 0; i < file.fills.size(); ++i) {
      const Region& region = file.layout.regions[i];
      if (region.kind == RegionKind::kTensor && file.fills[i].content &&
          tensors.contains(region.name))
        contents[region.name] = {file.fills[i].content};
    }
  }
  if (contents.empty()) return {};
  const Plan plan = plan_recorded_files(target.plan, stored, std::move(contents));
  const std::vector<Block> blocks = blocks_with_content(plan);
  if (blocks.empty()) return {};
  std::mutex mutex;
  std::map<std::string, RecordMatch> matches;
  for_each_block(
      plan, {"comparing", blocks}, context, [&](std::size_t place, BlockBuffers& buffers) {
        const Block& block = blocks[place];
        const FileChecksums& file = stored.files[block.file];
        const BlockDigests found = digest_block(file.layout, block.offset, buffers.gather(block));
        const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
        const std::scoped_lock lock(mutex);
        for (std::size_t i = 0; i < segments.size(); ++i) {
          const std::size_t region = segments[i].region;
          if (!plan.files[block.file].fills[region].content) continue;
          RecordMatch& match = matches[file.layout.regions[region].name];
          match.grounds = file.grounds[region];
          match.is_same &= found[i] == file.blocks[block.number][i];
        }
      });
  return matches;
}

}  // namespace checkpoint
