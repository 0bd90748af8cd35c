"""The suggested names, beside the annotation of real sections.

Run: python benchmarks/names.py

What a region's name may say is model-labelled: `RIGHT` has the types that the region is known for, and
`PRESENT` those that it is often rich in. Any other type is wrong.
"""

import logging
import re

import pandas as pd
from common import section
from markers_tissue import n_domains

import spatialmodel as sm
from spatialmodel.data.cell_markers import built_in_types

SECTIONS = [
    *(f"her2_{patient}1" for patient in "ABCEFH"),
    *("st_pdac_a", "xenium_idc", "cosmx_lung", "dlpfc_151673", "dlpfc_151510", "st_mob_rep12"),
    *("merfish_hypothalamus_04", "osmfish_cortex", "starmap_visual_cortex", "seqfishplus_cortex"),
]
#: The rule's constants were chosen without these.
UNSEEN = [
    *("dlpfc_151674", "dlpfc_151507", "st_mob_rep11", "merfish_hypothalamus_24"),
    *("starmap_mpfc_BZ5", "baristaseq_1"),
]
IMMUNE = "T cells|B cells|Plasma|Macrophages|Dendritic|NK|Monocytes|Mast"
STROMA = "Fibroblasts|Pericytes|Smooth muscle|Endothelial"
#: By a pattern of the annotation. The first that matches counts.
RIGHT = {
    "cancer|tumou?r|DCIS|glands|epithelium": "pithelial",
    "adipose": "Adipocytes",
    "immune": IMMUNE,
    "connective|stroma": STROMA,
    "vessels": "Endothelial|Pericytes|Smooth muscle",
    "pancreatic": "Acinar|Endocrine",
    "WM|white|^fx|^cc": "Oligodendrocytes",
    "V3|ventricle": "Ependymal",
    "choroid": "Choroid",
    "L1|Layer 1|VISp_I$": "Astrocytes",
    "": "neurons",
}
PRESENT = {
    "connective|stroma|adipose|immune|glands": f"{IMMUNE}|{STROMA}",
    "L1|Layer 1|VISp_I$": "Smooth muscle|Endothelial|Pericytes",
    "GL|ONL|SVZ": "Astrocytes",
    "": "^$",
}
TYPED = ["xenium_breast_typed", "cosmx_lung_typed", "merfish_lung"]
#: Patterns of the authors' types in those, for each built-in one.
AUTHORS = {
    "T cells": "T_Cell|^T |Treg|Lymphocyte",
    "NK cells": "NK|Lymphocyte",
    "B cells": "B.[Cc]ell|Lymphocyte",
    "Plasma cells": "[Pp]lasma|B_Cells",
    "Macrophages": "[Mm]acrophage|Myeloid",
    "Monocytes": "monocyte|Myeloid",
    "Neutrophils": "neutrophil|Myeloid",
    "Dendritic cells": "mDC|LAMP3|Myeloid",
    "Plasmacytoid dendritic cells": "pDC|IRF7",
    "Mast cells": "[Mm]ast",
    "Fibroblasts": "[Ff]ibroblast|Stromal",
    "Adipocytes": "Stromal",
    "Endothelial cells": "[Ee]ndothelial|Vascular",
    "Lymphatic endothelial cells": "[Ee]ndothelial|Vascular",
    "Pericytes": "[Vv]ascular",
    "Smooth muscle cells": "[Vv]ascular",
    "Epithelial cells": "[Ee]pithelial|tumor|Tumor|DCIS|Myoepi",
    "Basal epithelial cells": "Myoepi|[Ee]pithelial",
}
VERDICTS = ["right", "present", "wrong", "genes only", "no marker"]


def verdict(name, cell_types, regions):
    """By the worse of a name's types. `regions` are those that the group lies in."""
    if not cell_types:
        return "genes only" if name else "no marker"

    def allows(rules, cell_type):
        patterns = (next(rules[key] for key in rules if re.search(key, own, re.I)) for own in regions)
        return any(re.search(pattern, cell_type) for pattern in patterns)

    ranks = (
        0 if allows(RIGHT, own) else 1 if allows(PRESENT, own) else 2 for own in cell_types.split(" and ")
    )
    return VERDICTS[max(ranks)]


def regions_of(labels):
    """Those that make up a quarter or more."""
    shares = labels.value_counts(normalize=True)
    return list(shares.index[shares >= 0.25])


def named(data, column):
    """Each name with its kind, and the mask of its group. A module lies where its map is highest."""
    sm.tl.domains(data, n_domains(data))
    sm.tl.markers(data)
    sm.tl.markers(data, column, key_added="given")
    sm.tl.modules(data)
    maps = sm.get.module_maps(data)
    places = {
        "given": lambda group: data.obs[column] == group,
        "markers": lambda group: data.obs["domain"] == group,
        "modules": lambda group: maps[group] > maps[group].quantile(0.95),
    }
    return [
        (key, row, places[key](row.group))
        for key in places
        for row in sm.get.names(data, key=key).itertuples()
    ]


def by_region(data):
    """An annotation says nothing of scattered cells, so only modules that follow a region are judged."""
    found = named(data, "label")
    followed = (
        sm.get.module_domains(data, "label").query("auroc >= 0.9").groupby("module")["domain"].agg(list)
    )
    for key, row, mask in found:
        regions = followed.get(row.group) if key == "modules" else regions_of(data.obs["label"][mask])
        if regions:
            yield key, row.name, regions, verdict(row.name, row.cell_types, regions)


def by_cells(data):
    """A type is right if the authors' cells of it make up a tenth, and 1.5 times their usual share."""
    types = data.obs["cell_type"]
    for key, row, mask in named(data, "cell_type"):
        judgement = verdict(row.name, "", [])
        if row.cell_types:
            cells = [
                types.str.contains(AUTHORS.get(own, "^$"), na=False) for own in row.cell_types.split(" and ")
            ]
            is_right = all(own[mask].mean() >= max(0.1, 1.5 * own.mean()) for own in cells)
            judgement = "right" if is_right else "wrong"
        yield key, row.name, regions_of(types[mask]), judgement


def known_share(data):
    """The share of built-in markers among five leading genes of the regions: by p-value, and by default."""
    known = {gene.upper() for own in built_in_types().values() for gene in own.markers}
    raised = sm.get.markers(data, key="given").query("padj < 0.05 and log2_fold_change > 0")
    by_p = raised.sort_values("pvalue", kind="stable").groupby("group").head(5)
    leading = sm.get.leading_genes(data, key="given").query("evidence == 'marker'")
    return [table["gene"].str.upper().isin(known).mean() for table in (by_p, leading)]


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    rows = []
    shares = []
    for name in [*SECTIONS, *UNSEEN]:
        data = section(name)
        rows += [(name, "unseen" if name in UNSEEN else "annotated", *row) for row in by_region(data)]
        shares.append(known_share(data))
    rows += [(name, "typed", *row) for name in TYPED for row in by_cells(section(name))]
    table = pd.DataFrame(rows, columns=["section", "kind", "of", "name", "regions", "verdict"])
    print(table.query("verdict == 'wrong'").to_string(index=False))
    print(pd.crosstab([table["kind"], table["of"]], table["verdict"]).reindex(columns=VERDICTS))
    print(pd.DataFrame(shares, columns=["known markers by p", "by default"]).mean().round(2).to_string())
