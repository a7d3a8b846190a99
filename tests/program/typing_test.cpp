// The command line and experiment files, as people type them.
#include <cstdlib>
#include <filesystem>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "experiments/cli/config.h"
#include "experiments/cli/usage.h"
#include "tests/program/program.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

using Words = std::vector<std::string>;

/// As a shell hands it over when nothing is quoted.
Options typed(const std::string& line) {
  Words words = split("lockstep " + line, ' ');
  std::erase(words, "");
  return parse_command_line(words).value();
}

}  // namespace

TEST_CASE("lists and units need no quotes") {
  for (const std::string list : {"1,2,4", "1, 2, 4", "1 ,2 , 4", "1 2 4"}) {
    const Options options = typed("compare ps --workers " + list + " ring");
    CHECK(options.text("--workers") == "1,2,4");
    CHECK(options.operands == Words{"ps", "ring"});
  }
  const Options units = typed("exchange --bucket 25 MB --link=10 Gbps --timeout 2 min --bytes 4, 1 KiB .. 2 MiB shm");
  CHECK(units.given ==
        decltype(units.given){
            {"--bucket", "25 MB"}, {"--link", "10 Gbps"}, {"--timeout", "2 min"}, {"--bytes", "4,1 KiB..2 MiB"}});
  CHECK(units.operands == Words{"shm"});
}

TEST_CASE("what follows a whole value or a path stays an arm") {
  CHECK(typed("compare --out run, ps --batch 2 ring --workers 2 2d/libtorus.so").operands ==
        Words{"ps", "ring", "2d/libtorus.so"});
  CHECK(typed("compare --out --Batch").text("--out") == "--Batch");
}

TEST_CASE("arms may be separated by commas, and settings by spaces") {
  CHECK(typed("compare ps, ring,tree").operands == Words{"ps", "ring", "tree"});
  CHECK(typed("compare ps:servers=2, wire=bf16 ring a,b/libmine.so").operands ==
        Words{"ps:servers=2,wire=bf16", "ring", "a,b/libmine.so"});
  CHECK(parse_config("arms = 'ps, ring'", config_keys("compare")).operands == Words{"ps", "ring"});
}

TEST_CASE("commands, options and keys take any letter case, and underscores") {
  const Options options = typed("Train --Image_Size 32 --NO_BN_DECAY --Out=Run_1");
  CHECK(options.command == "train");
  const decltype(options.given) expected{{"--image-size", "32"}, {"--no-bn-decay", ""}, {"--out", "Run_1"}};
  CHECK(options.given == expected);
  CHECK(parse_config("Image_Size = 32\n--no-bn-decay = true\nOUT = 'Run_1'", config_keys("train")).given == expected);
  CHECK_THROWS_SAYING(parse_config("Format_Version = 2", config_keys("train")), InputError, "newer format");
}

TEST_CASE("an experiment file may have been pasted from a page, and a valid one stays as it is") {
  const Options pasted = parse_config("batch\u00a0= 8\rlink = \u201c10 Gbps\u201d\r", config_keys("compare"));
  CHECK(pasted.given == decltype(pasted.given){{"--batch", "8"}, {"--link", "10 Gbps"}});
  CHECK(parse_config("out = 'a\u00a0b'", config_keys("compare")).text("--out") == "a\u00a0b");
}

TEST_CASE("a path in an experiment file may start at home, and a name there is not taken for a folder beside it") {
  const ScratchFolder folder;
  for (const char* name : {"k80", "synthetic"}) std::filesystem::create_directory(folder / name);
  write_atomically(folder / "a.toml", "replay = 'k80'\ndata = 'synthetic'\nout = '~/run'");
  const Options options = read_config(folder / "a.toml", config_keys("compare"));
  CHECK(options.text("--replay") == "k80");
  CHECK(options.text("--data") == "synthetic");
  if (const char* home = std::getenv("HOME")) CHECK(options.path("--out") == home + std::string("/run"));
}

TEST_CASE("a mistyped name of any kind gets a suggestion") {
  for (const auto& [words, meant] : std::map<std::string, std::string>{
           {"trian", "train"},
           {"--verison", "--version"},
           {"compare -workers 2", "--workers"},
           {"compare --batch-size 2", "--batch"},
           {"compare sp", "ps"},
           {"compare hier", "hierarchical"},
           {"compare ring:trasnport=zmq", "transport"},
           {"compare ring:transport=zqm", "zmq"},
           {"compare ps:servers=wokers", "workers"},
           {"compare --wire bf61", "bf16"},
           {"compare --model Inception", "inception_v3"},
           {"compare --engine atuo", "auto"},
           {"compare --engine onednn --precision fp23", "fp32"},
           {"compare --replay v10", "v100"},
           {"compare --cluster p2.8xl", "p2.8xlarge"},
           {"compare --data synthetci", "synthetic"},
           {"reproduce signa", "singa"},
           {"backends chekc ring", "check"},
       }) {
    INFO(words);
    Lockstep run(words);
    CHECK(run.wait() == 2);
    CHECK_THAT(run.log(), ContainsSubstring("did you mean '" + meant + "'?"));
  }
  CHECK_THROWS_SAYING(typed("compare --epochs 5"), InputError, "it is an option of train");
  CHECK_THROWS_SAYING(parse_config("\r\nepochs = 5", config_keys("compare")), InputError,
                      "line 2: unknown key 'epochs'");
}

TEST_CASE("every command's help shows examples, and their options exist") {
  for (const CommandUsage& usage : command_usages()) {
    if (usage.hidden) continue;
    INFO(usage.name);
    Lockstep help("help " + usage.name);
    CHECK(help.wait() == 0);
    CHECK_THAT(help.output(), ContainsSubstring("Example") && ContainsSubstring("lockstep " + usage.name + " "));
    std::string examples = usage.examples;
    for (std::size_t at = 0; (at = examples.find("\\\n")) != std::string::npos;) examples.erase(at, 2);
    for (const std::string& line : split(examples, '\n')) {
      const std::size_t program = line.find("lockstep ");
      if (program == std::string::npos) continue;
      const std::string command = line.substr(program + 9);
      CHECK_NOTHROW(typed(command.substr(0, command.find_first_of("#&|"))));
    }
  }
}

}  // namespace lockstep::test
