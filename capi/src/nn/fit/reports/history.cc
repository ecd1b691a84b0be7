#include "nn/fit/reports/history.h"

#include <algorithm>

#include "core/error.h"

namespace capstan::nn::fit {
namespace {

constexpr int kChartWidth = 440;
constexpr int kChartHeight = 280;
constexpr int kPlotLeft = 70;
constexpr int kPlotRight = 420;
constexpr int kPlotTop = 44;
constexpr int kPlotBottom = 236;
constexpr size_t kMostDottedEpochs = 40;

struct Curve {
  const char* label;
  const char* colour;
  std::vector<double> values;
};

std::string XmlText(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '&' || letter == '<' || letter == '>') {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      // XML has no way to write a control character.
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
    // Nor U+FFFE and U+FFFF, which become the replacement character.
    if (escaped.ends_with("\xef\xbf\xbe") || escaped.ends_with("\xef\xbf\xbf")) {
      escaped.back() = '\xbd';
    }
  }
  return escaped;
}

// 1, 2 or 5 times a power of ten, of which about five cover the span.
double TickFor(double span) {
  const double power = std::pow(10.0, std::floor(std::log10(span / 5)));
  const double ratio = span / 5 / power;
  return power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
}

// Nothing else can be placed without overflow.
bool IsDrawable(double value) { return std::abs(value) < 1e300; }

class Chart {
 public:
  Chart(std::vector<Curve> curves, size_t epochs) : curves_(std::move(curves)), epochs_(epochs) {
    for (const Curve& curve : curves_) {
      for (const double value : curve.values) {
        if (!IsDrawable(value)) continue;
        low_ = std::min(low_, value);
        high_ = std::max(high_, value);
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    if (high_ - low_ <= std::abs(high_) * 1e-6 + 1e-300) {
      const double margin = std::abs(high_) > 1e-290 ? std::abs(high_) / 10 : 1;
      low_ -= margin;
      high_ += margin;
    }
    tick_ = TickFor(high_ - low_);
    low_ = std::floor(low_ / tick_) * tick_;
    high_ = std::ceil(high_ / tick_) * tick_;
  }

  std::string Svg(const std::string& title) const {
    std::string svg =
        fmt::format("<text x='{}' y='18' font-size='14' font-weight='bold'>{}</text>\n", kPlotLeft,
                    XmlText(title)) +
        Axes();
    int legend = kPlotLeft;
    for (const Curve& curve : curves_) {
      svg += fmt::format("<text x='{}' y='35' fill='{}'>{}</text>\n", legend, curve.colour,
                         curve.label);
      svg += Line(curve);
      legend += 64;
    }
    return svg;
  }

 private:
  double X(size_t index) const {
    const double share =
        epochs_ > 1 ? static_cast<double>(index) / static_cast<double>(epochs_ - 1) : 0.5;
    return kPlotLeft + share * (kPlotRight - kPlotLeft);
  }
  double Y(double value) const {
    return kPlotBottom - (value - low_) / (high_ - low_) * (kPlotBottom - kPlotTop);
  }

  std::string Axes() const {
    std::string svg;
    const double first = std::round(low_ / tick_);
    for (int i = 0; i <= std::lround((high_ - low_) / tick_); ++i) {
      const double value = (first + i) * tick_;
      svg += fmt::format(
          "<path d='M{0} {1:.1f}H{2}' stroke='#ddd'/>"
          "<text x='{3}' y='{1:.1f}' dy='4' text-anchor='end'>{4:.7g}</text>\n",
          kPlotLeft, Y(value), kPlotRight, kPlotLeft - 6, value);
    }
    const size_t stride = epochs_ <= 10 ? 1 : std::lround(TickFor(static_cast<double>(epochs_)));
    for (size_t epoch = stride; epoch <= epochs_; epoch += stride) {
      svg += fmt::format("<text x='{:.1f}' y='{}' text-anchor='middle'>{}</text>\n", X(epoch - 1),
                         kPlotBottom + 16, epoch);
    }
    return svg + fmt::format("<text x='{}' y='{}' text-anchor='middle'>epoch</text>\n",
                             (kPlotLeft + kPlotRight) / 2, kPlotBottom + 32);
  }

  // A value that cannot be drawn leaves a gap.
  std::string Line(const Curve& curve) const {
    std::string path;
    std::string dots;
    for (size_t i = 0; i < epochs_; ++i) {
      if (!IsDrawable(curve.values[i])) continue;
      const bool starts = i == 0 || !IsDrawable(curve.values[i - 1]);
      path += fmt::format("{}{:.1f} {:.1f}", starts ? 'M' : 'L', X(i), Y(curve.values[i]));
      if (!starts && epochs_ > kMostDottedEpochs) continue;
      dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='2.5' fill='{}'/>\n", X(i),
                          Y(curve.values[i]), curve.colour);
    }
    return fmt::format("<path d='{}' fill='none' stroke='{}' stroke-width='2'/>\n{}", path,
                       curve.colour, dots);
  }

  std::vector<Curve> curves_;
  size_t epochs_;
  double low_ = INFINITY;
  double high_ = -INFINITY;
  double tick_;
};

}  // namespace

std::vector<std::string> History::Names() const {
  std::vector<std::string> names;
  for (const Figures& figures : epochs) {
    for (const Figure& figure : figures) {
      if (std::ranges::find(names, figure.name) == names.end()) names.push_back(figure.name);
    }
  }
  return names;
}

std::string History::Svg() const {
  const std::vector<std::string> names = Names();
  const auto has = [&](const std::string& name) {
    return std::ranges::find(names, name) != names.end();
  };
  const auto values_of = [&](const std::string& name) {
    std::vector<double> values;
    values.reserve(epochs.size());
    for (const Figures& figures : epochs) values.push_back(ValueOf(figures, name));
    return values;
  };

  const std::string prefix = kValidationPrefix;
  std::string charts;
  int count = 0;
  for (const std::string& name : names) {
    if (name.starts_with(prefix) && has(name.substr(prefix.size()))) continue;
    std::vector<Curve> curves = {{"training", "#0072b2", values_of(name)}};
    if (has(prefix + name)) curves.push_back({"validation", "#d55e00", values_of(prefix + name)});
    charts +=
        fmt::format("<g transform='translate({} {})'>\n{}</g>\n", count % 2 * kChartWidth,
                    count / 2 * kChartHeight, Chart(std::move(curves), epochs.size()).Svg(name));
    ++count;
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='11'>\n<rect width='{0}' height='{1}' fill='white'/>\n"
      "{2}</svg>\n",
      std::clamp(count, 1, 2) * kChartWidth, std::max((count + 1) / 2, 1) * kChartHeight, charts);
}

}  // namespace capstan::nn::fit
