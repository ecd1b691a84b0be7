"""Language models, recurrent nets and text readers."""

from typing import Any

from ..recipe import Built, Input, call, recipe

TOKENS = [Input("input_ids", ("batch", "length"), below=50),
          Input("attention_mask", ("batch", "length"), is_mask=True)]
SIZES: dict[str, Any] = {"batch": [2, 3, 1], "length": [6, 9, 4]}
MANY_SIZES: dict[str, Any] = {"batch": [2, 3] + [1, 2] * 6, "length": [6, 9, *range(10, 22)]}


@recipe(TOKENS, "script dynamo", opset=14, **MANY_SIZES)
def bert() -> Built:
    from transformers import BertConfig, BertModel

    config = BertConfig(vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2,
                        intermediate_size=24, max_position_embeddings=32, pad_token_id=None)
    return BertModel(config), lambda net, ids, mask: net(ids, mask).to_tuple()


@recipe(TOKENS, "script dynamo", **SIZES)
def gpt2() -> Built:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=50, n_positions=32, n_embd=16, n_layer=2, n_head=2,
                        use_cache=False)
    return GPT2LMHeadModel(config), lambda net, ids, mask: net(ids, attention_mask=mask).logits


@recipe([TOKENS[0], Input("past.key", ("batch", 2, "past", 8)),
         Input("past.value", ("batch", 2, "past", 8))], "script",
        batch=[2, 3, 1, 1], length=[3, 2, 1, 4], past=[4, 5, 7, 0])
def gpt2_cached() -> Built:
    from transformers import DynamicCache, GPT2Config, GPT2LMHeadModel

    def step(net: Any, ids: Any, key: Any, value: Any) -> Any:
        cache = DynamicCache()
        cache.update(key, value, 0)
        logits = net(ids, past_key_values=cache).logits
        return logits, cache.layers[0].keys, cache.layers[0].values

    config = GPT2Config(vocab_size=50, n_positions=32, n_embd=16, n_layer=1, n_head=2,
                        attn_implementation="eager")
    return GPT2LMHeadModel(config), step


@recipe(TOKENS, "script dynamo", **MANY_SIZES)
def llama() -> Built:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(vocab_size=50, hidden_size=32, intermediate_size=24, num_hidden_layers=2,
                         num_attention_heads=4, num_key_value_heads=2, use_cache=False)
    return LlamaForCausalLM(config), lambda net, ids, mask: net(ids, mask).logits


@recipe([*TOKENS, Input("decoder_input_ids", ("batch", "target"), below=50)], "script dynamo",
        target=[4, 5, 3], **SIZES)
def t5() -> Built:
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(vocab_size=50, d_model=16, d_kv=8, d_ff=24, num_layers=1, num_heads=2,
                      relative_attention_num_buckets=8, feed_forward_proj="gated-gelu",
                      use_cache=False, attn_implementation="eager")
    return T5ForConditionalGeneration(config), lambda net, *inputs: net(*inputs).logits


@recipe([Input("steps", ("batch", "length", 6))], "script", **MANY_SIZES)
def lstm() -> Built:
    from torch import nn

    def run(net: Any, steps: Any) -> Any:
        outputs, (hidden, cell) = net(steps)
        return outputs, hidden, cell

    return nn.LSTM(6, 8, 2, batch_first=True, bidirectional=True), run


@recipe([Input("steps", ("length", "batch", 6)), Input("state", (2, "batch", 8))], "script",
        **SIZES)
def gru() -> Built:
    from torch import nn

    return nn.GRU(6, 8, 2), call


@recipe([Input("lines", ("batch", 1, 16, "width"))], "script fused", opset=12, batch=[2, 3, 1],
        width=[24, 37, 16])
def crnn() -> Built:
    from .blocks import TextReader

    return TextReader(), call
