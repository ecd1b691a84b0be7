// The benchmark's rows on libtorch's C++ API. Images are channels-last, its faster layout on CPUs.

#include <torch/torch.h>

#include <memory>

#include "../native/matrix_sizes.h"
#include "../native/measure.h"
#include "../native/server.h"

namespace bench {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

Tensor Floats(torch::IntArrayRef dims, torch::Dtype dtype = torch::kFloat) {
  return torch::rand(dims, dtype) * 2 - 1;
}

Tensor Images(torch::IntArrayRef dims) {
  return Floats(dims).contiguous(torch::MemoryFormat::ChannelsLast);
}

Step Training(const std::vector<Tensor>& parameters, const std::function<Tensor()>& logits,
              const Tensor& labels) {
  const auto adam = std::make_shared<torch::optim::Adam>(parameters, 1e-3);
  return [=] {
    adam->zero_grad();
    torch::cross_entropy_loss(logits(), labels).backward();
    adam->step();
  };
}

Step Training(nn::Sequential model, const Tensor& x) {
  return Training(
      model->parameters(), [=]() mutable { return model->forward(x); },
      torch::randint(10, {x.size(0)}));
}

Step TapeChain() {
  return [x = Floats({}).requires_grad_(), a = Floats({}) * 0.1 + 0.9, b = Floats({})] {
    Tensor y = x;
    for (int i = 0; i < 100; ++i) y = y * a + b;
    torch::autograd::grad({y}, {x});
  };
}

Step MlpStep() {
  return Training(nn::Sequential(nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(),
                                 nn::Linear(128, 10)),
                  Floats({128, 784}));
}

Step CnnStep() {
  nn::Sequential model(nn::Conv2d(1, 32, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Conv2d(32, 64, 3),
                       nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(1600, 128),
                       nn::ReLU(), nn::Linear(128, 10));
  for (Tensor& weights : model->parameters()) {
    if (weights.dim() == 4) weights.set_data(weights.to(torch::MemoryFormat::ChannelsLast));
  }
  return Training(model, Images({64, 1, 28, 28}));
}

Step LstmStep() {
  nn::LSTM lstm(nn::LSTMOptions(128, 128).batch_first(true));
  nn::Linear head(128, 10);
  return Training(
      nn::ModuleList(lstm, head)->parameters(),
      [=, x = Floats({32, 50, 128})]() mutable { return head(std::get<0>(lstm(x)).select(1, -1)); },
      torch::randint(10, {32}));
}

Step TransformerStep() {
  const auto layer = nn::TransformerEncoderLayerOptions(128, 4).dim_feedforward(512).dropout(0);
  nn::TransformerEncoder encoder(nn::TransformerEncoderOptions(layer, 2));
  nn::Linear head(128, 10);
  return Training(
      nn::ModuleList(encoder, head)->parameters(),
      [=, x = Floats({64, 16, 128})]() mutable { return head(encoder(x).mean(0)); },
      torch::randint(10, {16}));
}

std::vector<Row> KernelRows() {
  const auto square = [] { return Floats({1024, 1024}); };
  const auto images = [] { return Images({16, 128, 28, 28}); };
  return {
      {"scalar_add", [] { return [a = Floats({}), b = Floats({})] { a + b; }; }},
      {"add", [=] { return [a = square(), b = square()] { a + b; }; }},
      {"add_row", [=] { return [a = square(), b = Floats({1024})] { a + b; }; }},
      {"tanh", [=] { return [a = square()] { a.tanh(); }; }},
      {"exp", [=] { return [a = square()] { a.exp(); }; }},
      {"sum_axis0", [=] { return [a = square()] { a.sum(0); }; }},
      {"sum_axis1", [=] { return [a = square()] { a.sum(1); }; }},
      {"softmax", [=] { return [a = square()] { a.softmax(1); }; }},
      {"transpose", [=] { return [a = square()] { a.t().contiguous(); }; }},
      {"matmul", [=] { return [a = square(), b = square()] { a.mm(b); }; }},
      {"matmul_32", [] { return [a = Floats({32, 32}), b = Floats({32, 32})] { a.mm(b); }; }},
      {"batch_matmul",
       [] { return [a = Floats({64, 64, 32}), b = Floats({64, 32, 64})] { a.bmm(b); }; }},
      {"gather",
       [] {
         return [a = Floats({50000, 128}), i = torch::randint(50000, {4096})] {
           a.index_select(0, i);
         };
       }},
      {"conv",
       [=] {
         return [x = images(), w = Images({128, 128, 3, 3})] { torch::conv2d(x, w, {}, 1, 1); };
       }},
      {"max_pool", [=] { return [x = images()] { torch::max_pool2d(x, 2); }; }},
      {"mul_outer", [] { return [a = Floats({999, 1}), b = Floats({1, 1001})] { a.mul(b); }; }},
      {"mul_narrow", [] { return [a = Floats({100003, 5}), b = Floats({5})] { a.mul(b); }; }},
      {"strided_slice",
       [=] { return [a = square()] { a.slice(0, 1, 1023).slice(1, 1, 1023, 2).contiguous(); }; }},
      {"concat",
       [] {
         return [a = Floats({1024, 500}), b = Floats({1024, 300})] { torch::cat({a, b}, 1); };
       }},
      {"pad", [=] { return [x = images()] { torch::constant_pad_nd(x, {1, 1, 1, 1}); }; }},
      {"scatter_add",
       [] {
         return [a = Floats({8192, 128}), i = torch::randint(8192, {4096}),
                 u = Floats({4096, 128})] { a.index_add(0, i, u); };
       }},
      {"batch_norm",
       [=] {
         return [x = images(), g = Floats({128}), b = Floats({128})] {
           torch::batch_norm(x, g, b, {}, {}, true, 0.1, 1e-4, false);
         };
       }},
      {"depthwise_conv",
       [=] {
         return
             [x = images(), w = Images({128, 1, 3, 3})] { torch::conv2d(x, w, {}, 1, 1, 1, 128); };
       }},
      {"einsum",
       [] {
         return [q = Floats({16, 64, 4, 32}), k = Floats({16, 64, 4, 32})] {
           torch::einsum("bqhd,bkhd->bhqk", {q, k});
         };
       }},
      {"matmul_odd", [] { return [a = Floats({301, 517}), b = Floats({517, 129})] { a.mm(b); }; }},
      {"matmul_f64",
       [] {
         return [a = Floats({512, 512}, torch::kDouble), b = Floats({512, 512}, torch::kDouble)] {
           a.mm(b);
         };
       }},
      {"tanh_f64", [] { return [a = Floats({1000, 1000}, torch::kDouble)] { a.tanh(); }; }},
      {"add_f16",
       [=] { return [a = square().to(torch::kHalf), b = square().to(torch::kHalf)] { a + b; }; }},
      {"sum_f16", [=] { return [a = square().to(torch::kHalf)] { a.sum(1); }; }},
  };
}

std::vector<Row> MathRows() {
  std::vector<Row> rows = {
      {"erfinv", [] { return [a = Floats({512, 512})] { a.erfinv(); }; }},
      {"erfinv_f64", [] { return [a = Floats({512, 512}, torch::kDouble)] { a.erfinv(); }; }},
      {"lgamma", [] { return [a = Floats({512, 512}) * 10 + 10] { a.lgamma(); }; }},
  };
  for (const MatrixSize& m : kMatrixSizes) {
    const auto add = [&](const std::string& row, float diagonal, int64_t columns,
                         void (*run)(const Tensor&, const Tensor&)) {
      rows.push_back({row + m.suffix, [=]() -> Step {
                        const Tensor a =
                            Floats({m.count, m.size, m.size}) + torch::eye(m.size) * diagonal;
                        return [=, b = Floats({m.count, m.size, columns})] { run(a, b); };
                      }});
    };
    const auto heavy = static_cast<float>(m.size);
    add("solve", 0, kSolvedColumns, [](auto& a, auto& b) { at::linalg_solve(a, b); });
    add("triangular_solve", heavy, m.size,
        [](auto& a, auto& b) { at::linalg_solve_triangular(a, b, false); });
    add("inverse", 0, 0, [](auto& a, auto&) { at::linalg_inv(a); });
    add("cholesky", heavy, 0, [](auto& a, auto&) { at::linalg_cholesky(a); });
    add("lu", 0, 0, [](auto& a, auto&) { at::linalg_lu_factor(a); });
    add("determinant", 0, 0, [](auto& a, auto&) { at::linalg_det(a); });
    add("qr", 0, 0, [](auto& a, auto&) { at::linalg_qr(a); });
  }
  return rows;
}

std::vector<Row> TrainingRows() {
  return {
      {"tape_chain", TapeChain},
      {"small_step",
       [] {
         return Training(nn::Sequential(nn::Linear(16, 64), nn::Tanh(), nn::Linear(64, 64),
                                        nn::Tanh(), nn::Linear(64, 10)),
                         Floats({32, 16}));
       }},
      {"mlp_step", MlpStep},
      {"cnn_step", CnnStep},
      {"lstm_step", LstmStep},
      {"transformer_step", TransformerStep},
  };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::Options options(argc, argv);
  torch::set_num_threads(options.threads);
  torch::set_num_interop_threads(1);
  bench::Run(options, bench::KernelRows());
  bench::Run(options, bench::MathRows());
  bench::Run(options, bench::TrainingRows());
  bench::RunServerRows(options, bench::MlpStep);
}
