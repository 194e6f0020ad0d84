import asyncio
import json
import platform
import shutil
import sys
from dataclasses import replace

import pytest

from assistant.checkpoint import Checkpoint
from assistant.errors import SetupError, Unavailable
from assistant.models import Message, ModelSettings, Request, open_model
from assistant.models.embedded.lookup import speculate_tokens

torch = pytest.importorskip("torch", reason="needs the embedded extra")
transformers = pytest.importorskip("transformers", reason="needs the embedded extra")


def ask(question: str, schema: str | None = "shop(id, name, city)", **settings) -> Request:
    system = (Message("system", f"Write SQL. Tables: {schema}"),) if schema else ()
    return Request((*system, Message("user", question)), **{"prefill": "SELECT", "logprobs": True} | settings)


REQUESTS = [
    ask("How many shops?", max_tokens=10),
    ask("Name the shops in Seoul.", max_tokens=7),
    ask("Who is oldest?", "person(name, age)", max_tokens=9),
    ask("Which cities have more than two shops, and what are the names of those shops?", max_tokens=4),
]


class ReferenceModel:
    """Plain transformers: one prompt at a time, with no cache kept between them."""

    def __init__(self, folder, adapter=None, device="cpu"):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device)
        if adapter:
            self.network = pytest.importorskip("peft").PeftModel.from_pretrained(self.network, adapter)

    def prompt(self, request):
        chat = [vars(message) for message in request.messages]
        text = self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return self.tokenizer.encode(text + request.prefill)

    def greedy(self, request):
        prompt = torch.tensor([self.prompt(request)], device=self.network.device)
        output = self.network.generate(
            prompt, do_sample=False, max_new_tokens=request.max_tokens, output_logits=True, return_dict_in_generate=True
        )
        logprobs = [logits.log_softmax(-1).max().item() for logits in output.logits]
        text = self.tokenizer.decode(output.sequences[0, prompt.shape[1] :], skip_special_tokens=True)
        return text, pytest.approx(logprobs, abs=2e-3)

    def score(self, request, text):
        prompt, reply = self.prompt(request), self.tokenizer.encode(text)
        with torch.no_grad():
            logprobs = self.network(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 :].log_softmax(-1)
        return pytest.approx([logprobs[at, token].item() for at, token in enumerate(reply)], abs=2e-3)


def said(reply):
    return reply.completions[0].text, list(reply.completions[0].logprobs)


@pytest.fixture(params=["llama", "padded", "hybrid"])
def model_and_folder(request):
    return request.getfixturevalue(request.param), request.getfixturevalue(f"{request.param}_dir")


@pytest.mark.parametrize(
    "model_and_folder", ["llama", "padded", "hybrid", pytest.param("smollm2", marks=pytest.mark.model)], indirect=True
)
async def test_greedy_text_is_the_same_with_and_without_prefix_reuse_and_batching(model_and_folder):
    model, folder = model_and_folder
    expected = list(map(ReferenceModel(folder).greedy, REQUESTS))

    alone = [await model.complete(replace(request, cache_salt=str(at))) for at, request in enumerate(REQUESTS)]
    assert [reply.cached_tokens for reply in alone] == [0, 0, 0, 0]
    assert list(map(said, alone)) == expected

    for reused in [False, True, False, True], [True] * 4:
        together = await asyncio.gather(*map(model.complete, REQUESTS))
        assert [reply.cached_tokens > 0 for reply in together] == reused
        assert list(map(said, together)) == expected


async def test_requests_of_any_shape_join_a_running_batch(model_and_folder):
    model, folder = model_and_folder
    requests = [
        ask("long reply", "a(b)", max_tokens=40),
        ask("a prompt read in pieces " * 30, "a(b)", max_tokens=5),
        ask("no system message", None, max_tokens=5),
        ask("", "a(b)", prefill="", max_tokens=1),
        *(ask("x" * length, "a(b)", max_tokens=3 + length) for length in range(5)),
    ]

    async def late(at, request):
        await asyncio.sleep(at * 0.003)
        return said(await model.complete(request))

    replies = await asyncio.gather(*(late(at, request) for at, request in enumerate(requests)))
    assert replies == list(map(ReferenceModel(folder).greedy, requests))


@pytest.mark.parametrize(
    ("model_type", "settings", "batch"),
    [
        ("granite", {"attention_multiplier": 0.1, "embedding_multiplier": 3, "logits_scaling": 2}, "PackedBatch"),
        ("smollm3", {"no_rope_layer_interval": 2}, "PackedBatch"),
        ("mistral", {"sliding_window": 60}, "PaddedBatch"),  # longer than some prompts, and shorter than others
        (
            "gemma3_text",
            {"sliding_window": 16, "head_dim": 16, "layer_types": ["sliding_attention", "full_attention"]},
            "PaddedBatch",
        ),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "PaddedBatch"),
    ],
)
async def test_other_architectures(tiny, tmp_path, model_type, settings, batch):
    folder = tiny.save_model(tmp_path, model_type, **settings)
    model = await open_model(ModelSettings(name=str(folder), device="cpu", dtype="float32", batch_size=3))
    assert type(model._batch).__name__ == batch
    requests = [ask("?", None, max_tokens=30), *REQUESTS]
    replies = await asyncio.gather(*map(model.complete, requests))
    assert list(map(said, replies)) == list(map(ReferenceModel(folder).greedy, requests))
    await model.close()


@pytest.mark.parametrize("joinable", [True, False])
async def test_a_hybrid_model_writes_for_all_schemas_in_one_pass(hybrid, hybrid_dir, monkeypatch, joinable):
    if not joinable:  # as with a kind of cache that is not known
        monkeypatch.setattr("assistant.models.embedded.padded._JOINABLE", set())
    requests = [ask("q" * size, "t" * size, max_tokens=4) for size in (1, 40, 80)]
    shapes = []
    with hybrid._batch._network.register_forward_pre_hook(
        lambda _, __, inputs: shapes.append(tuple(inputs["input_ids"].shape)), with_kwargs=True
    ):
        replies = await asyncio.gather(*map(hybrid.complete, requests))
    assert [rows for rows, tokens in shapes if tokens == 1] == ([3] * 3 if joinable else [1] * 9)
    assert list(map(said, replies)) == list(map(ReferenceModel(hybrid_dir).greedy, requests))


async def test_greedy_sampled_and_constrained_requests_share_a_batch(model_and_folder):
    model, _ = model_and_folder
    requests = [
        ask("a", max_tokens=4),
        ask("b", n=3, temperature=2, max_tokens=4),
        ask("c", n=2, temperature=1, max_tokens=4, grammar="root ::= [0-9]+"),
        ask("d", n=2, max_tokens=4, grammar="root ::= [A-Z]+"),
    ]
    alone = [await model.complete(request) for request in requests]
    for one_by_one, batched in zip(alone, await asyncio.gather(*map(model.complete, requests)), strict=True):
        assert [draft.text for draft in batched.completions] == [draft.text for draft in one_by_one.completions]


async def test_samples_that_fork_see_only_their_own_tokens(model_and_folder):
    model, folder = model_and_folder
    requests = [
        ask(text, "c(d)", n=8, temperature=0.8, max_tokens=8, grammar="root ::= [a-z]+") for text in ("a", "bc")
    ]
    reference = ReferenceModel(folder)
    for request, reply in zip(requests, await asyncio.gather(*map(model.complete, requests)), strict=True):
        assert len({completion.text for completion in reply.completions}) > 2
        for completion in reply.completions:
            assert list(completion.logprobs[: len(completion.text)]) == reference.score(request, completion.text)


async def test_samples_follow_the_models_distribution(llama):
    request = ask("pick", "e(f)", n=4000, temperature=8, max_tokens=1, grammar='root ::= "a" | "b" | "c"')
    completions = (await llama.complete(request)).completions
    logprobs = dict(sorted({completion.text: completion.logprobs[0] for completion in completions}.items()))
    shares = [sum(completion.text == text for completion in completions) / request.n for text in "abc"]
    assert shares == pytest.approx((torch.tensor(list(logprobs.values())) / 8).softmax(0).tolist(), abs=0.03)


async def test_a_cancelled_request_leaves_the_batch(model_and_folder, monkeypatch):
    model, _ = model_and_folder
    loop, step, steps = asyncio.get_running_loop(), model._batch.step, []

    async def cancel():
        task.cancel()
        await asyncio.sleep(0)

    def counted():
        steps.append(step())
        if len(steps) == 3:
            asyncio.run_coroutine_threadsafe(cancel(), loop).result()

    monkeypatch.setattr(model._batch, "step", counted)
    task = asyncio.create_task(model.complete(ask("endless", "g(h)", max_tokens=900, grammar='root ::= "a"{900}')))
    await asyncio.wait([task])
    await model.complete(ask("short", "g(h)", max_tokens=2))
    assert len(steps) <= 6


async def test_an_error_fails_its_batch_and_not_the_model(model_and_folder, monkeypatch):
    model, _ = model_and_folder
    request = ask("again", "i(j)", max_tokens=3)
    expected = await model.complete(request)
    with monkeypatch.context() as patch:
        patch.setattr(model._batch, "_network", None)
        with pytest.raises(Unavailable, match="batch_size"):
            await model.complete(request)
    assert said(await model.complete(request))[0] == said(expected)[0]


async def test_a_shared_system_message_is_read_once_and_what_follows_it_for_each_salt(model_and_folder):
    model, _ = model_and_folder
    request = ask("private", "o(p)", max_tokens=1, shares_system=True)
    replies = [await model.complete(replace(request, cache_salt=salt)) for salt in "ab"]
    assert [reply.cached_tokens for reply in replies] == [0, len(model._vocabulary.template.prompt(request).prefix)]


async def test_a_repair_reads_on_from_the_prompt_of_its_draft(llama, llama_dir):
    first = ask("repair me", "q(r)", prefill="", max_tokens=3, cache_salt="a", shares_system=True)
    repair = replace(first, messages=(*first.messages, Message("assistant", "SELECT"), Message("user", "No.")))
    draft = await llama.complete(first)
    others, own = await llama.complete(replace(repair, cache_salt="b")), await llama.complete(repair)
    assert others.cached_tokens == len(llama._vocabulary.template.prompt(first).prefix)
    assert own.cached_tokens == draft.prompt_tokens - 1
    assert said(own) == ReferenceModel(llama_dir).greedy(repair)


async def test_the_oldest_prefix_goes_when_the_budget_is_spent(hybrid_dir, monkeypatch):
    monkeypatch.setattr("assistant.models.embedded.prefixes._BUDGET_BYTES", 200_000)  # two of these
    model = await open_model(ModelSettings(name=str(hybrid_dir), dtype="float32"))
    hits = [(await model.complete(ask("q", schema, max_tokens=1))).cached_tokens > 0 for schema in "abacab"]
    assert hits == [False, False, True, False, True, False]
    await model.close()


async def test_closing_fails_what_runs_and_what_waits(llama_dir):
    model = await open_model(ModelSettings(name=str(llama_dir), batch_size=1))
    request = ask("endless", max_tokens=900, grammar='root ::= "a"{900}')
    tasks = [asyncio.create_task(model.complete(request)) for _ in range(3)]
    await asyncio.sleep(0.01)
    await model.close()
    assert [type(error) for error in await asyncio.gather(*tasks, return_exceptions=True)] == [Unavailable] * 3


async def test_runs_in_bfloat16(model_and_folder):
    model, folder = model_and_folder
    half = await open_model(ModelSettings(name=str(folder), dtype="bfloat16"))
    request = ask("half", "k(l)", n=3, temperature=1, max_tokens=4, grammar='root ::= "abcd"')
    assert said(await half.complete(request))[1] == pytest.approx(said(await model.complete(request))[1], abs=1.5)
    assert half.identity != model.identity
    await half.close()


async def test_a_cpu_without_bfloat16_keeps_its_matrices_in_float16(model_and_folder, monkeypatch):
    model, folder = model_and_folder
    monkeypatch.setattr("assistant.models.embedded.weights.fitting_dtype", lambda _: torch.float32)
    half = await open_model(ModelSettings(name=str(folder), device="cpu"))
    assert half.identity.endswith("/float16" if platform.machine() in ("x86_64", "AMD64") else "/float32")
    for request in REQUESTS:
        text, logprobs = said(await model.complete(request))
        assert said(await half.complete(request)) == (text, pytest.approx(logprobs, abs=0.05))
    await half.close()


x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU")


@pytest.fixture
def rounding() -> int:
    """How many times coarser the inputs are on this CPU than on one with VNNI."""
    return 1 if torch.cpu._is_vnni_supported() else 2


@x86
@pytest.mark.parametrize("inputs", [256, 96, 7])
def test_a_matrix_in_8_bits_gives_nearly_the_same_product(inputs, rounding):
    from assistant.models.embedded.int8 import Int8Linear

    torch.manual_seed(0)
    weight, bias, rows = torch.randn(600, inputs).bfloat16(), torch.randn(600), torch.randn(1, 5, inputs)
    rows[0, 1] *= 1000
    rows[0, 2] = weight[3] = 0
    linear, exact = Int8Linear(weight, bias), rows @ weight.float().T + bias
    assert ((linear(rows) - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.02 * rounding
    assert torch.allclose(linear(rows[:, :1]), linear(rows)[:, :1], atol=1e-4)  # whatever else is in the batch


@x86
def test_one_huge_input_does_not_drown_the_others_in_8_bits(rounding):
    from assistant.models.embedded.int8 import Int8Linear

    torch.manual_seed(0)
    weight, rows = torch.randn(64, 2048), torch.randn(4, 2048)
    rows[:, 5], weight[:, 5] = 100, 0
    exact = rows @ weight.T
    assert (Int8Linear(weight, None)(rows) - exact).norm() / exact.norm() < 0.06 * rounding  # 0.23 without the rotation


@x86
@pytest.mark.parametrize("name", ["llama", "hybrid"])
async def test_a_large_model_on_a_cpu_runs_in_8_bits_with_its_adapter(
    name, request, tiny, tmp_path, monkeypatch, rounding
):
    folder = shutil.copytree(request.getfixturevalue(f"{name}_dir"), tmp_path / "model")
    transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    adapter = tiny.save_adapter(folder, tmp_path / "adapter")
    monkeypatch.setattr("assistant.models.embedded.weights._LARGE_BYTES", 1000)
    model = await open_model(ModelSettings(name=str(folder), adapter=adapter, device="cpu"))
    assert model.identity.endswith("/int8")
    question = ask("round", grammar='root ::= "abcdefgh"')
    logprobs = torch.tensor(said(await model.complete(question))[1][:-1])
    adapted, base = (
        (logprobs - torch.tensor(ReferenceModel(folder, its).score(question, "abcdefgh").expected)).abs().mean()
        for its in (adapter, None)
    )
    assert adapted < min(0.5, base / 4) * rounding
    await model.close()


async def test_8_bits_are_refused_where_they_cannot_run(llama_dir):
    with pytest.raises(SetupError, match="int8` is for an x86 CPU"):
        await open_model(ModelSettings(name=str(llama_dir), device="cuda", dtype="int8"))


@pytest.mark.parametrize(
    ("seen", "grammar", "guesses"),
    [
        ("ab", None, ""),
        ("name, na", None, "me,"),
        ("ax ay a", None, "y a"),  # the latest
        ("bax cay ba", None, "x c"),  # the longest match
        ("ax ay a", "[^y]+", "x a"),
        ("id(i", "[a-z]+", "d"),
        ("q", '"ty" [a-z]', "ty"),
    ],
)
def test_prompt_look_up(llama, seen, grammar, guesses):
    vocabulary = llama._vocabulary
    found = speculate_tokens(vocabulary.template.encode(seen), 3, grammar and vocabulary.matcher(f"root ::= {grammar}"))
    assert b"".join(map(vocabulary.spell, found)).decode() == guesses


@pytest.mark.parametrize("samples", [1, 3])
async def test_speculated_tokens_save_steps_and_change_nothing(llama, llama_dir, monkeypatch, samples):
    grammar = 'root ::= " shipments" [a-z]{3} " destinations" [a-z]{3}'
    request = ask("guess", "shipments(destinations)", n=samples, temperature=1, grammar=grammar)
    step, steps = llama._batch.step, []
    monkeypatch.setattr(llama._batch, "step", lambda: steps.append(step()))
    speculated = (await llama.complete(request)).completions
    speculating_steps = len(steps)
    monkeypatch.setattr("assistant.models.embedded.packed._FREE_TOKENS", 0)
    assert [completion.text for completion in (await llama.complete(request)).completions] == [
        completion.text for completion in speculated
    ]
    assert speculating_steps <= len(steps) - speculating_steps - 5
    for completion in speculated:
        assert list(completion.logprobs[:-1]) == ReferenceModel(llama_dir).score(request, completion.text)


async def test_a_grammar_may_spell_a_token_that_was_added_as_text(llama_dir, tmp_path):
    folder = shutil.copytree(llama_dir, tmp_path / "tagged")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])  # as Qwen's are
    tokenizer.save_pretrained(folder)
    model = await open_model(ModelSettings(name=str(folder), dtype="float32"))
    reply = await model.complete(ask("call", grammar='root ::= "<tool_call>é</tool_call>"'))
    assert (reply.completions[0].text, reply.output_tokens) == ("<tool_call>é</tool_call>", 5)
    await model.close()


async def test_an_adapter_takes_effect(model_and_folder, tiny, tmp_path):
    base, folder = model_and_folder
    adapter = tiny.save_adapter(folder, tmp_path)
    model = await open_model(ModelSettings(name=str(folder), adapter=adapter, dtype="float32"))
    request = ask("adapted", "m(n)", max_tokens=6)
    assert said(await model.complete(request)) == ReferenceModel(folder, adapter).greedy(request)
    assert said(await base.complete(request)) != ReferenceModel(folder, adapter).greedy(request)
    assert model.identity != base.identity
    await model.close()


async def test_an_unsound_adapter_is_refused(llama_dir, hybrid_dir, tiny, tmp_path):
    cut = tiny.save_adapter(llama_dir, tmp_path / "cut")
    (cut / "adapter_model.safetensors").write_bytes(b"version https://git-lfs")
    deeper = transformers.AutoConfig.from_pretrained(llama_dir, num_hidden_layers=3)
    transformers.AutoModelForCausalLM.from_config(deeper).save_pretrained(tmp_path / "deeper")
    for adapter, message in [
        (tiny.save_adapter(tmp_path / "deeper", tmp_path / "spare"), "does not fit.*unexpected"),
        (tiny.save_adapter(llama_dir, tmp_path / "idle", strength=0), "no sound effect"),
        (tiny.save_adapter(hybrid_dir, tmp_path / "other"), "does not fit"),
        (cut, "does not fit"),
        (tmp_path, "is not a LoRA adapter"),
    ]:
        with pytest.raises(SetupError, match=message):
            await open_model(ModelSettings(), Checkpoint(str(llama_dir), adapter=adapter))


async def test_an_unsound_model_is_refused(llama_dir, tmp_path):
    def copy(name, without):
        return str(shutil.copytree(llama_dir, tmp_path / name, ignore=shutil.ignore_patterns(without)))

    deeper = copy("deeper", "config.json")
    config = json.loads((llama_dir / "config.json").read_text()) | {"num_hidden_layers": 3}
    (tmp_path / "deeper/config.json").write_text(json.dumps(config))
    for settings, message in [
        ({"name": copy("a", "*.safetensors")}, "Cannot load"),
        ({"name": copy("b", "*.jinja")}, "no chat template"),
        ({"name": copy("c", "tokenizer*")}, "no tokenizer"),
        ({"name": deeper}, "lacks 9 weights"),
        ({"name": str(llama_dir), "device": "gpu"}, "Cannot load"),
        ({"name": str(tmp_path / "no/such/folder")}, "neither a folder nor a hub name"),
    ]:
        with pytest.raises(SetupError, match=message):
            await open_model(ModelSettings(**settings))


async def test_says_how_to_install_torch(monkeypatch):
    monkeypatch.delitem(sys.modules, "assistant.models.embedded.model", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SetupError, match=r"pip install '\.\[embedded\]'"):
        await open_model(ModelSettings())


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["llama", "hybrid", "smollm2"])
async def test_on_a_gpu(name, request):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    folder = request.getfixturevalue(f"{name}_dir")
    exact = await open_model(ModelSettings(name=str(folder), device="cuda", dtype="float32"))
    replies = await asyncio.gather(*map(exact.complete, REQUESTS))
    assert [said(reply)[0] for reply in replies] == [
        ReferenceModel(folder, device="cuda").greedy(r)[0] for r in REQUESTS
    ]
    automatic = await open_model(ModelSettings(name=str(folder)))
    assert automatic.identity.endswith("float16")
    reply = await automatic.complete(ask("x", n=2, temperature=1, grammar='root ::= " 1"'))
    assert [completion.text for completion in reply.completions] == [" 1", " 1"]
    await asyncio.gather(exact.close(), automatic.close())
