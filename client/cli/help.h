// What --help says below the options.
#pragma once

namespace gradwire::client::help {

inline constexpr char kMain[] = R"(Examples:
  gradwire grad 'sum(w * x)' w=[1,2] x=[3,4] --wrt w
  gradwire put model weights.safetensors
  gradwire grad loss.gw @model batch.npz --into total
  gradwire step model total lr=0.1 --average --clear
  gradwire get model --out trained.safetensors

Each command has its own --help.

Exit codes:
  0  success
  1  the server refused the call, or is not serving
  2  the command line is wrong
  3  no server answered, so a change may or may not have happened
  4  a file cannot be read or written
  5  no object has that name or handle
  6  `check` found a wrong gradient)";

inline constexpr char kBindings[] = R"(Bindings:
  x=[[1,2],[3,4]]       JSON: bool, int64 or float64. Quote it if it has spaces
  x:float32=[1,2]       The same, or a file, converted to a dtype
  training=true, n=3    One number or bool acts as if it were written in the graph
  x=FILE                One tensor, from .npy or .json. FILE alone is named by its stem
  FILE                  Named tensors, from .safetensors, .npz or a JSON object
  @model                A parameter set on the server, by its name or handle
  old=FILE, old=@model  The same two, as old.NAME

)";

inline constexpr char kStatus[] = R"(Examples:
  gradwire status
  gradwire status --server gpu-host:50051 --json)";

inline constexpr char kList[] = R"(Examples:
  gradwire list
  gradwire list --json | jq -r '.objects[].name')";

inline constexpr char kSave[] =
    R"(The server writes them to its --state-dir. For a file of your own, use `get --out`.

Examples:
  gradwire save
  gradwire save --json | jq .written_bytes)";

inline constexpr char kDescribe[] = R"(Examples:
  gradwire describe model
  gradwire describe model --json | jq .version)";

inline constexpr char kPut[] =
    R"(Tensors make a parameter set. Only floats can be trained, so write 1.0 or give a dtype.
A .gw, .py or .txt file makes a graph. A .onnx file makes the parameters NAME and
the graph NAME.graph. Each lives until it is released.

Examples:
  gradwire put model weights.safetensors --frozen 'backbone.*'
  gradwire put line w:float32=[1,2] b=bias.npy
  gradwire put loss loss.gw
  gradwire put net net.onnx --then 'loss = cross_entropy(logits, labels)')";

inline constexpr char kGet[] = R"(Examples:
  gradwire get model
  gradwire get model --out trained.safetensors
  gradwire get total 'head.*' --json
  gradwire get model.adamw --out state.npz)";

inline constexpr char kRelease[] = R"(Examples:
  gradwire release total
  gradwire release model model.adamw)";

inline constexpr char kEval[] = R"(Examples:
  gradwire eval 'softmax(x)' x=[1,2,3]
  gradwire eval loss.gw @model batch.npz training=false --output loss,accuracy
  gradwire eval net.onnx image=cat.npy --out logits.npy)";

inline constexpr char kGrad[] =
    R"(Without --wrt, it differentiates by the trainable tensors of the sets; if there are
none, by the floats; and if there are none of those, by the whole numbers in JSON.

Examples:
  gradwire grad 'sum(w * x)' w=[1,2] x=[3,4] --wrt w
  gradwire grad loss.gw @model batch.npz --out gradients.safetensors
  gradwire grad loss.gw @model batch.npz --into total --weight 32
  gradwire grad net.onnx batch.npz --then 'cross_entropy(logits, labels)')";

inline constexpr char kCombine[] =
    R"(The result is printed, unless --name, --into or --out says where it goes.

Examples:
  gradwire combine '0.5 * (a + b)' a=@first b=@second --name mean
  gradwire combine 'g + k * p' g=@total p=@model k=0.01 --into total
  gradwire combine '(a + b) / 2' a=one.safetensors b=two.safetensors --out soup.safetensors
  gradwire combine 'global_norm(g)' g=@total --measure)";

inline constexpr char kStep[] =
    R"(For parameters, the rule's state is kept in the optimizer PARAMETERS.RULE, which the
first step makes. Settings hold for one step, and have the defaults of torch.optim.

Examples:
  gradwire step model total lr=0.1 --average --clear
  gradwire step model total lr=3e-4 --rule adamw --transform 'clip_by_global_norm(g, 1)'
  gradwire step model gradients.safetensors lr=0.1 momentum=0.9)";

inline constexpr char kJacobian[] = R"(Examples:
  gradwire jacobian 'x * sum(x)' x=[1,2,3]
  gradwire jacobian 'sum(x ** 3)' x=[1,2,3] --hessian
  gradwire jacobian 'u[1:] - u[:-1]' u=state.npy --sparse --out matrix.npz)";

inline constexpr char kExplain[] =
    R"(Nothing runs, so a type such as x=float32[256,784] can stand for a tensor.

Examples:
  gradwire explain 'sum(tanh(x @ w))' x=float32[256,784] w=float32[784,10] --wrt w
  gradwire explain loss.gw @model batch.npz --dot | dot -Tsvg > plan.svg)";

inline constexpr char kCheck[] = R"(Examples:
  gradwire check 'sum(sin(w) * x)' w=[1,2] x=[3,4] --wrt w
  gradwire check loss.gw @model batch.npz --tolerance 1e-3)";

}  // namespace gradwire::client::help
