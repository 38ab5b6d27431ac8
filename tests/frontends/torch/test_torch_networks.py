"""A small network of each family from `transformers`, with random weights, beside eager mode."""

import pytest
from support.peers import require
from support.torch_programs import check, torch

transformers = require("transformers")

LAYER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 64}
TEXT = {"vocab_size": 50, "use_cache": False}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
FAMILIES = {
    "bert": LAYER | TEXT,
    "gpt2": TEXT | {"n_embd": 32, "n_layer": 1, "n_head": 4},
    "llama": LAYER | TEXT | {"num_key_value_heads": 2},
    "convnext": STAGES | {"num_stages": 2, "layer_scale_init_value": 1.0},
    "resnet": STAGES | {"embedding_size": 8},
    "vit": LAYER | {"image_size": 32, "patch_size": 8},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_network_gives_what_eager_mode_gives(family):
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **FAMILIES[family])).eval()
    x = torch.randint(50, (2, 9)) if "vocab_size" in FAMILIES[family] else torch.randn(2, 3, 32, 32)
    check(network, x, atol=1e-4)
