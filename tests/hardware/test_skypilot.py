import os
from datetime import date, datetime

import pytest

from infercalc_hardware.catalog import load_catalog

AWS = """InstanceType,AcceleratorName,AcceleratorCount,vCPUs,Price,SpotPrice,Region,AvailabilityZone
c5.large,,,2.0,0.085,0.03,eu-west-1,euw1-az1
p5.48xlarge,H100,8.0,192.0,60.5,10.0,eu-west-1,euw1-az1
p5.48xlarge,H100,8.0,192.0,60.5,60.5,eu-west-1,euw1-az2
p5.48xlarge,H100,8.0,192.0,60.5,22.0,eu-west-1,euw1-az3
p5.48xlarge,H100,8.0,192.0,,,eu-west-1,euw1-az4
g6f.large,L4,0.125,2.0,0.2,0.1,eu-west-1,euw1-az1
p2.xlarge,K80,1.0,4.0,0.9,0.3,eu-west-1,euw1-az1
"""
GCP = """InstanceType,AcceleratorName,AcceleratorCount,Region,AvailabilityZone,Price,SpotPrice
a3-highgpu-1g,,,asia-east1,asia-east1-a,1.25,0.5
a3-highgpu-1g,,,us-west4,us-west4-a,1.25,0.5
,H100,1,asia-east1,asia-east1-a,11.0,3.0
,H100,1,us-west4,us-west4-a,4.0,3.5
,H100,1,us-west9,us-west9-a,11.0,3.0
,tpu-v5p-16,1,asia-east1,asia-east1-a,36.0,700.0
"""


def added():
    offers = (each for each in load_catalog().prices if "SkyPilot" in each.source)
    return {(o.provider, o.hardware, o.devices, o.region, o.kind): o for o in offers}


def rates():
    return {key: offer.usd_per_instance_hour for key, offer in added().items()}


@pytest.fixture
def add(cli, tmp_path):
    def run(text, *flags):
        path = tmp_path / "vms.csv"
        path.write_text(text)
        downloaded = datetime(2026, 3, 4, 12).timestamp()
        os.utime(path, (downloaded, downloaded))
        return cli("hardware", "--add", path, *flags)

    return run


@pytest.mark.parametrize(
    "text", [AWS, AWS.replace(",", ";").replace(".0;", ";").replace("0.5", "0,5")]
)
def test_zones_give_their_median_and_the_download_its_date(add, text):
    assert "K80, L4" in add(text).err
    assert rates() == {
        ("aws", "h100-sxm", 8, "eu-west-1", "on-demand"): 60.5,
        ("aws", "h100-sxm", 8, "eu-west-1", "spot"): 22,
    }
    assert {offer.as_of for offer in added().values()} == {date(2026, 3, 4)}


def test_googles_hosts_and_gpus_are_added_up_and_a_wrong_price_is_left_out(add):
    assert "a3-highgpu-1g in us-west4 at $5.25 an hour: the known price is $11.06" in add(GCP).err
    assert rates() == {
        ("gcp", "h100-sxm", 1, "asia-east1", "on-demand"): 12.25,
        ("gcp", "h100-sxm", 1, "asia-east1", "spot"): 3.5,
        ("gcp", "h100-sxm", 1, "us-west4", "spot"): 4,
        ("gcp", "tpu-v5p", 8, "asia-east1", "on-demand"): 36,
    }


def test_another_cloud_must_be_named(add):
    text = AWS.splitlines()[0] + "\ngpu_1x_h100_pcie,H100,1,26,3.9,,us-west-3,\n"
    refused = add(text)
    assert (refused.code, added()) == (2, {})
    assert "--provider" in refused.err
    assert add(text, "--provider", "Lambda").code == 0
    assert rates() == {("lambda", "h100-pcie", 1, "us-west-3", "on-demand"): 3.9}


def test_a_bad_price_names_its_line_and_stores_nothing(add):
    assert "line 5: spot_price: 'soon'" in add(AWS.replace("22.0", "soon")).err
    assert added() == {}


def test_the_reference_samples(cli, reference):
    for cloud in ("aws", "gcp"):
        assert cli("hardware", "--add", reference / f"formats/skypilot/vms-{cloud}.csv").code == 0
    found = rates()
    assert found["aws", "h100-sxm", 8, "us-east-1", "spot"] == 21.1543
    assert found["gcp", "h100-sxm", 1, "us-east4", "on-demand"] == pytest.approx(10.98, abs=0.005)
    assert ("gcp", "h100-sxm", 1, "us-central1", "on-demand") not in found
    assert 700 not in found.values()
