// A manifest lists what the engine reads from an FTW directory, in the line format of
// fixtures/engine/manifest.py.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "support/folders.h"

namespace checkpoint::test {

using Manifest = std::set<std::string>;

Manifest manifest_of(const Path& folder);
// What the engine's converter made of this fixture.
Manifest expected_manifest(const std::string& fixture);
// Empty if they agree, else the first few lines that only one has.
std::string differences(const Manifest& expected, const Manifest& found);
// The differences between the engine's output for this fixture and `folder`.
std::string differences_from_engine(const std::string& fixture, const Path& folder);

// `small_fixtures` names every fixture that is not marked large. `fixtures_with_manifest` names
// those of them that the engine's converter can read.
std::vector<std::string> small_fixtures();
std::vector<std::string> fixtures_with_manifest();

}  // namespace checkpoint::test
