// A schedule says how a workload is computed: algorithm, register tile, blocking and thread split.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graph_tune {

struct WindowAxis;
struct Workload;

enum class Algorithm : uint8_t {
  kDirect,     // convolution and matmul: inputs are broadcast against vectors of output channels
  kWinograd,   // convolution with fewer multiplications and looser rounding
  kDepthwise,  // pooling, and convolution with narrow groups: a window slides over vectors of channels
  kMap,        // elementwise expressions, reductions and layout transforms
  kLookup,     // gather and resample
  kPlain,      // plain C++
};

std::string to_string(Algorithm algorithm);

constexpr int kLookAtInput = 1;
constexpr int kLookAtResult = 2;
constexpr int kLookAtNextBlock = 4;

// A knob that an algorithm does not have is 0.
struct StageSchedule {
  Algorithm algorithm = Algorithm::kDirect;
  // These shape the machine code.
  int pixels = 0;     // of the register tile; rows, for a matmul
  int vectors = 0;    // of the register tile, along the channels
  int spread = 0;     // input channels side by side in a vector, where output channels are too few to fill it
  int unroll = 0;     // input channels, or spreads of them, in one turn of the innermost loop
  int prefetch = 0;   // cache lines of coming weights that each turn asks for
  int lookahead = 0;  // a sum: prefetches the next tile's input (1) and result (2), and the next block (4)
  int tile_h = 0;     // outputs of one Winograd tile
  int tile_w = 0;
  int order = 0;  // depthwise: 0 keeps the channels innermost, 1 outermost
  // These shape the loops around it, and mostly share its code.
  int pixel_block = 0;    // register tiles (rows, under a window) that meet all weights before the next do
  int channel_block = 0;  // register tiles of output channels that meet all pixels before the next do

  int inputs_a_vector() const { return spread > 1 ? spread : 1; }
  auto operator<=>(const StageSchedule&) const = default;
};

struct Schedule {
  std::vector<StageSchedule> stages;
  int strip = 0;           // of a chain: rows of its result that are finished at a time
  int pixel_splits = 1;    // the work is cut into pixel_splits x channel_splits tasks for the threads
  int channel_splits = 1;  // a single task runs on the calling thread

  auto operator<=>(const Schedule&) const = default;
};

// "winograd pixels=6 vectors=2 tile_h=4 tile_w=4; pixel_splits=2", with " | " between a chain's stages, and
// back. Parsing throws InputError.
std::string to_string(const Schedule& schedule);
Schedule parse_schedule(std::string_view text);

// Every knob as a number, in one order for all schedules with as many stages.
std::vector<int> knobs_of(const Schedule& schedule);

// The interpolation points that Winograd needs for `tile` outputs along the axis; 0 where it has nothing to
// save.
int winograd_points(int tile, const WindowAxis& axis);

// 0 for a schedule that rounds as the direct algorithm does; otherwise the side of its largest transformed
// Winograd tile (4 for F(2,3), 6 for F(4,3), 8 for F(6,3)). The rounding error grows with it.
int inexactness(const Schedule& schedule, const Workload& workload);
constexpr int kAnyInexactness = 10;

}  // namespace graph_tune
