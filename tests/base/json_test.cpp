#include "base/json.h"

#include <cmath>

#include "support/catch.h"
#include "support/reports.h"

namespace checkpoint::test {

TEST_CASE("JSON is read as Python reads it") {
  const Json json = Json::parse(
      "\xEF\xBB\xBF"
      R"({"a": 1, "a": 2, "n": NaN, "i": -Infinity, "t": "\u00e9", "e": 1e3})"
      "\r\n",
      "f");
  CHECK(json["a"].integer() == 2);
  CHECK(std::isnan(json["n"].number()));
  CHECK(json["i"].number() == -HUGE_VAL);
  CHECK(json["t"].text() == "é");
  CHECK(json["e"].integer() == 1000);
  CHECK(json["absent"]["deeper"].integer_or(7) == 7);
}

TEST_CASE("broken JSON is refused with its file and cause") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"", "empty"},
      {"{\n\"a\": 1\n\"b\": 2\n}", "line 3"},
      {"{\"a\": 1,\n}", "line 2"},
      {"{\"a\": 1 // why\n}", "comment"},
      {"{\"a\": [1, 2", "cut short"},
      {"{\"a\": 1}\n{\"a\": 2}", "follows"},
      {"{\"a\": \"caf\xE9\"}", "not UTF-8"},
      {"<html>", "web page"},
      {"{\"a\": True}", "stray word"},
  }));
  const std::string& copy = text;
  const std::string message =
      finding_of(report_of([&] { Json::parse(copy, "config.json"); }), "json.syntax").message;
  CAPTURE(text, message);
  CHECK(message.starts_with("config.json"));
  CHECK(contains(message, cause));
}

TEST_CASE("a value of the wrong kind is refused with its key") {
  const std::string value =
      GENERATE("1.5", "-1", "0", "\"4\"", "null", "true", "1e30", "NaN", "[4]");
  const Json json = Json::parse(R"({"outer": [{"size": )" + value + "}]}", "config.json");
  const Report report = report_of([&] { (void)json["outer"].elements()[0]["size"].dimension(); });
  CHECK(contains(finding_of(report, "json.value").message, "config.json: outer[0].size is"));
}

TEST_CASE("documents are compared by their values, however deep or wide") {
  const auto parse = [](const std::string& text) { return Json::parse(text, "config.json"); };
  CHECK(parse(R"({"a": 1, "b": null, "c": [1], "d": 0, "d": 2})")
            .keys_differing_from(parse(R"({"d": 2.0, "c": [2], "a": 1, "e": 1})")) ==
        std::vector<std::string>{"c", "e"});
  // A comparison that recursed once for each side at each level would take 2^60 steps here.
  std::string deep = "1";
  for (int level = 0; level < 60; ++level) deep.insert(0, R"({"a":)").append("}");
  CHECK(parse(deep).equals(parse(deep)));
}

TEST_CASE("an integer above 2^53 survives") {
  const Json json = Json::parse(R"({"seed": 9007199254740993, "other": 9007199254740992})", "f");
  CHECK(json["seed"].serialized() == "9007199254740993");
  CHECK_FALSE(json["seed"].equals(json["other"]));
}

}  // namespace checkpoint::test
