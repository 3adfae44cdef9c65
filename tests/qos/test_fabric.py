import yaml

from tests.qos.policies import manifest, template
from trimtab.api.qos.table import Row
from trimtab.qos.fabric import Claim, refusals
from trimtab.qos.table import clashes


def table(*rows):
    return [Row(**row) for row in template(*rows)]


FIRST, SECOND = table((6, 6, 2, 3)), table((6, 6, 2, 1))


def test_tables_clash_only_where_they_set_one_thing_differently():
    assert clashes(FIRST, table((6, 6, 2, 3), (1, 1, 0, 1), (5, 6, 2, 3))) == []
    assert clashes(FIRST, table((6, 5, 3, 3))) == ["QoS 6 is mapped to 6 here and 5 there"]
    assert clashes(FIRST, table((5, 6, 3, 3))) == ["mapped QoS 6 takes lane 2 here and 3 there"]
    assert clashes(FIRST, table((1, 1, 2, 1))) == ["lane 2 has priority 3 here and 1 there"]


def test_a_policy_that_waits_keeps_nobody_out():
    claims = [Claim("a", FIRST), Claim("b", SECOND, published=SECOND), Claim("c", FIRST)]
    assert list(refusals(claims)) == ["b"]


def test_a_published_table_holds_until_it_is_replaced():
    assert list(refusals([Claim("a", SECOND, published=FIRST), Claim("b", SECOND)])) == ["b"]
    assert list(refusals([Claim("a", (), published=FIRST), Claim("b", SECOND)])) == ["b"]
    assert not refusals([Claim("a", SECOND, published=SECOND), Claim("b", SECOND, published=FIRST)])


def test_run_finds_a_clash_with_no_cluster(trimtab, tmp_path):
    def run(fabric):
        policies = [manifest("train", fabric="one"), manifest("serve", fabric=fabric, inference={})]
        (tmp_path / "policies.yaml").write_text(yaml.safe_dump_all(policies))
        return trimtab("run", "-f", tmp_path)

    assert run("another").exit_code == 0
    done = run("one")
    assert done.exit_code == 2
    assert "default/serve, fabric one: the switch table contradicts that of QoSPolicy default/train" in done.stderr
