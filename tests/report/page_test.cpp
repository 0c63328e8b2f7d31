// The page as headless Chromium shows it.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "graph_tune/report.h"
#include "report/columns.h"
#include "report/graphviz.h"
#include "support/files.h"
#include "support/process.h"

namespace graph_tune {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kMarkup = R"(</script><!--<img src=x onerror="document.title='run'">{data}\N&lt;")";

// A line of kernels, whose times go 2, 3, 1, 2, ... ms.
Report line_of(int kernels, const std::string& name) {
  const TensorType type{DType::kFloat32, {1, 8, 4, 4}};
  Report report{.explanation = {.model = name, .cpu = "haswell", .predicted_ms = 6},
                .contenders = {{"untuned", 8, 9}, {"tuned", 6, 6}},
                .profile = Profile{.peak_gflops = 100, .bandwidth_gbs = 20},
                .milestones = {{0, 8}, {1, 6}}};
  std::vector<ExplainedNode>& nodes = report.explanation.nodes;
  nodes.push_back({"input", "<b>\"&lt;\\N", type, "NCHW"});
  for (int i = 0; i < kernels; ++i) {
    const StepProfile step{.name = name,
                           .kind = "kernel",
                           .computation = "conv 1x8x4x4 o8 k3x3 s1x1",
                           .layouts = "NHWC>NHWC",
                           .ms = 1.0 + (i + 1) % 3,
                           .flops = 5e7,
                           .bytes = 1e6};
    report.explanation.steps.push_back({step, "direct"});
    report.profile->steps.push_back(step);
    nodes.push_back({"kernel", name, type, "NHWC", {i}, -1, i});
  }
  return report;
}

bool is_installed(const char* program) {
  try {
    require_program(program);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

// What `script` returns when it runs after the page's own.
std::string in_browser(const std::string& page, const std::string& script) {
  const TemporaryFolder folder;
  const std::string probe = fmt::format(
      "<script>const all = (selector) => [...document.querySelectorAll(selector)];"
      "document.documentElement.textContent = 'found ' + (() => {{ {} }})();</script>",
      script);
  write_file(folder.path() / "page.html", page + probe);
  run_command(
      {"sh", "-c",
       R"(chromium --headless --no-sandbox --disable-gpu --disable-background-networking )"
       R"(--host-resolver-rules="MAP * ~NOTFOUND" --user-data-dir="$0/profile" --dump-dom "file://$0/page.html" > "$0/dom")",
       folder.path()});
  return first_bytes(folder.path() / "dom", 1000);
}

TEST(Page, ShowsEveryPartSortsItsTableAndKeepsNamesAsText) {
  if (!is_installed("chromium") || !is_installed("dot")) GTEST_SKIP() << "needs Chromium and Graphviz";
  const std::string found = in_browser(to_html(line_of(3, kMarkup)), R"(
    const column = (n) => all(`#steps td:nth-child(${n})`).map((cell) => cell.textContent);
    const sorted = () => { all('#steps th')[5].click(); return column(6).join(); };
    all('#n2')[0].dispatchEvent(new PointerEvent('pointermove'));
    all('#n2')[0].dispatchEvent(new MouseEvent('click'));
    return [
      `charts=${all('.chart').length}`, `dots=${all('.dot').length}`, `boxes=${all('#drawing .node').length}`,
      `spans=${all('#timeline div').length}`, `chosen=${all('.chosen td')[0].textContent}`,
      `down=${sorted()}`, `up=${sorted()}`, `markup=${all('img, #drawing b').length}`,
      `outside=${all('[src], [href], link').length}`, `nan=${/NaN|undefined/.test(all('.panels')[0].innerHTML)}`,
      `input=${encodeURIComponent(all('#n0 text')[0].textContent)}`,
      `name=${encodeURIComponent(column(2)[0])}`, `tip=${all('#tip')[0].textContent.startsWith(column(2)[0])}`,
    ].join(' ');)");
  EXPECT_THAT(found,
              HasSubstr("found charts=3 dots=3 boxes=4 spans=3 chosen=1 down=3.000,2.000,1.000 "
                        "up=1.000,2.000,3.000 markup=0 outside=0 nan=false input=%3Cb%3E%22%26lt%3B%5CN "
                        "name=%3C%2Fscript%3E%3C!--%3Cimg"));
  EXPECT_THAT(found, HasSubstr("%7Bdata%7D%5CN%26lt%3B%22 tip=true"));
}

TEST(Page, WithoutGraphvizOrTimingsItSaysSoAndShowsTheRest) {
  Report report = line_of(3, "net");
  report.profile.reset();
  report.milestones.clear();
  for (Contender& contender : report.contenders) contender.measured_ms.reset();
  std::string warning;
  const std::string path = std::getenv("PATH");
  setenv("PATH", "/nonexistent", 1);
  const std::string page = to_html(report, [&](const std::string& text) { warning = text; });
  setenv("PATH", path.c_str(), 1);
  EXPECT_THAT(warning, AllOf(HasSubstr("Graphviz"), HasSubstr("\"dot\"")));
  if (!is_installed("chromium")) GTEST_SKIP() << "needs Chromium";
  EXPECT_THAT(in_browser(page, "return `${all('tbody tr').length} rows. ${all('#drawing')[0].textContent}`;"),
              HasSubstr("found 3 rows. Missing: the network is not drawn"));
}

TEST(Dot, NamesOfAnyBytesStayText) {
  if (!is_installed("dot")) GTEST_SKIP() << "needs Graphviz";
  EXPECT_THAT(dot_to_svg(to_dot(line_of(1, "a\"]; b [label=\\N\n<i>&amp;\xff\\").explanation)),
              HasSubstr(">a&quot;]; b [label=\\N?&lt;i&gt;&amp;amp;\xef\xbf\xbd\\</text>"));
}

TEST(Dot, ADeepNetworkIsCutIntoEvenColumnsAndAShallowOneIsNot) {
  EXPECT_THAT(columns_of(line_of(9, "net").explanation.nodes), testing::Each(0));
  const std::vector<int> columns = columns_of(line_of(179, "net").explanation.nodes);
  EXPECT_TRUE(std::ranges::is_sorted(columns));
  for (int column = 0; column < 9; ++column) EXPECT_EQ(std::ranges::count(columns, column), 20);
}

}  // namespace
}  // namespace graph_tune
