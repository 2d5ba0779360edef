// What stood behind some bytes at the time that their checksum was recorded.
#pragma once

namespace checkpoint {

// From the weakest to the strongest.
enum class Grounds {
  kSealed,    // nothing: they were sealed as found, or a repair took them on trust
  kDownload,  // they came from a download that was not checked against the Hub's hashes
  kHub,       // they came from a download that met the Hub's hashes
};

}  // namespace checkpoint
