"""The public data sets that the studies use: credits, terms and pinned files."""

import csv
from pathlib import Path
from typing import NamedTuple

_SOURCES = Path(__file__).with_name("sources.csv")


class DataSet(NamedTuple):
    credit: str
    terms: str
    manual_steps: str = ""
    """Instructions for the files that cannot be fetched."""


class PinnedFile(NamedTuple):
    path: str
    """Relative to the data directory. A name that ends in .gz is compressed after the download."""
    source: str
    """OWNER/REPOSITORY/COMMIT/PATH on GitHub."""
    size: int
    sha256: str
    """The checksum of the uncompressed source file."""


DATA_SETS = {
    "thor_magni": DataSet(
        "THÖR-MAGNI: Schreiter, Almeida, Zhu and others (IJRR 2024)",
        "CC BY 4.0, as third parties quote its Zenodo record.",
    ),
    "eth_ucy": DataSet(
        "ETH: Pellegrini and others (ICCV 2009). UCY: Lerner and others (2007). "
        "Splits: Gupta and others (2018)",
        "ETH states no licence. UCY is free to use with credit.",
    ),
    "sdd": DataSet(
        "Stanford Drone Dataset: Robicquet and others (ECCV 2016). "
        "Split and masks: after Mangalam and others (ICCV 2021)",
        "CC BY-NC-SA 3.0: no commercial use. The masks state no licence.",
    ),
    "atc": DataSet(
        "ATC shopping centre: Brščić, Kanda, Ikeda and Miyashita (2013)",
        "For research only, with citation.",
    ),
    "thor": DataSet(
        "THÖR: Rudenko and others (RA-L 2020). Tracklets: Almeida and Mozos",
        "No licence is stated for the data.",
        "tracklets_train.csv.gz, tracklets_val.csv.gz and tracklets_test.csv.gz. They are the "
        "pickled lists of data frames in motion_pred_clustbased/data/thor/raw of "
        "tmralmeida/clust-based-trajpred at de70df8f57. Save each list as one table, with a "
        "tracklet_id column. This command does not load pickles, which can execute code.",
    ),
    "jrdb": DataSet(
        "JRDB: Martín-Martín and others (TPAMI 2021), prepared by Saadatnejad and others",
        "CC BY-NC-SA 3.0 with registration, as third parties quote it: no commercial use.",
    ),
    "navwareset": DataSet(
        "NavWareSet: the ANR NavWare project", "No licence is stated. The authors ask for citation."
    ),
    "snu_asri": DataSet(
        "SNU-ASRI lobby: Joonho Han, CORE Lab (2025)",
        "No licence is stated. The authors ask for citation.",
        "train_2.csv.gz to train_9.csv.gz and val_1.csv.gz, with columns time,id,x,y at 10 Hz. "
        "They are the arrays in data/raw/snu-asri-train of jungbbal/Koopcast_plusplus at "
        "16ff56418b, with the array index as the id. map.yaml is a ROS map of the rectangles in "
        "assets/geometries/snu-asri.json of CORE-SNU/CANVAS at 5382a74d6d.",
    ),
    "strands_bag": DataSet(
        "A bag of bayes_people_tracker: the STRANDS project (2015)",
        "MIT.",
        "people_tracker.bag. It is hrsi_representation/tests/data/test.bag of "
        "strands-project/strands_hri at 2a3228d83b.",
    ),
    "synthetic_hyang4": DataSet(
        "A synthetic crossing: Dendorfer, Ošep and Leal-Taixé (ACCV 2020)", "No licence is stated."
    ),
    "navwareset_scenes": DataSet(
        "NavWareSet: the ANR NavWare project",
        "No licence is stated. The authors ask for citation.",
        "scene_NN.csv.gz and scene_NN.yaml. Save each scene in all_poses of anr-navware/"
        "NavWareSet-Tutorials at 6b5d9101e8 as a table of time,id,x,y,robot_x,robot_y,robot_yaw, "
        "and its obstacle points as a ROS map at 0.05 m.",
    ),
    "juelich": DataSet(
        "Pedestrian Dynamics Data Archive: Forschungszentrum Jülich (doi:10.34735/ped.da)",
        "CC BY 4.0, as a third party quotes it.",
        "corner, bi_corr_400_b_03 and uo-050-180-180 from PedestrianDynamics/PedPy at 088318d0eb, "
        "and bo-360-050-050 from datasets/HERMES of crowdbotp/OpenTraj at 97ec1d5e1b. Save each as "
        "NAME.csv.gz, a table of time,id,x,y in seconds and metres.",
    ),
    "madras_lyon": DataSet(
        "MADRAS: Dufour and others (Zenodo 10.5281/zenodo.13830435)",
        "CC BY 4.0, as third parties quote its Zenodo record.",
        "Topview_1B.csv.gz and Topview_1C.csv.gz. Save those files in data/trajectories of "
        "PedestrianDynamics/madras-data-app at 409fef1218, at 30 frames a second, as tables of "
        "time,id,x,y.",
    ),
    "floor_plans": DataSet(
        "Floor plans: JSK Lab, Open Robotics and Nav2",
        "BSD (JSK Lab) and Apache-2.0.",
        "any ROS maps. The shipped model used 11 of jsk_maps in jsk-ros-pkg/jsk_demos at "
        "8d86326d27, 7 drawn from open-rmf/rmf_demos at 28853320c0, and the depot and warehouse of "
        "ros-navigation/navigation2 at f5947c702c.",
    ),
    "vru": DataSet(
        "VRU trajectories: TH Aschaffenburg",
        "No licence is stated.",
        "vru.tar.gz, with the contents of datasets/VRU in crowdbotp/OpenTraj at 97ec1d5e1b.",
    ),
    "argoverse": DataSet(
        "Argoverse 1: Chang and others (CVPR 2019)",
        "This copy states no licence. See Argoverse's own terms, and assume no commercial use.",
        "val.npz and test.npz. They are val_raw.pkl and test_raw.pkl in motion_pred_clustbased/"
        "data/argoverse_bal/None/pp_skipNone_minpedNone of tmralmeida/clust-based-trajpred at "
        "de70df8f57. Save each as an array xy of (tracks, 50, 2) metres.",
    ),
}


def list_pinned_files(name: str) -> list[PinnedFile]:
    with _SOURCES.open(encoding="utf-8") as lines:
        return [
            PinnedFile(row["path"], row["source"], int(row["bytes"]), row["sha256"])
            for row in csv.DictReader(lines)
            if row["path"].startswith(f"{name}/")
        ]
