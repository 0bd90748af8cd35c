"""Genes whose counts tell more about the preparation than the tissue, in human and mouse."""

import re
from collections.abc import Iterable

import numpy as np

_PATTERNS = {
    # With the copies of mitochondrial genes in the nucleus, which take a share of their reads.
    "mitochondrial": r"MT[-._:]|(MT)?(COX?[123]|ND[1-6]L?|ATP[68]|CYT?B)(P\d+)?$|MTRNR2L",
    # With the loci that overlap unplaced copies of the 45S gene, and the signal recognition particle's RNA.
    "ribosomal RNA": r"RNA?(5[-._]8|5|18|28|45)S|RN7S[LK]|FP(671120|236383)|GM42418$|GM26917$|AY036118$",
    "nuclear RNA": r"MALAT1$|NEAT1$|MEG3$|MIAT$|KCNQ1OT1$|SNOR[AD]\d|RNU\d|MIR\d+$",
    # Loci that are named after a clone are nearly all pseudogenes or uncharacterised.
    "pseudogene": r"A[CLDP]\d{6}\.\d+$|RP\d+[-.]\d+[A-Z]\d+\.\d+$",
}
# A table may have no symbols at all. These are the Ensembl ids of the abundant genes of two classes.
_IDS = {
    "mitochondrial": r"ENSG00000198(695|712|727|763|786|804|840|886|888|899|938)"
    r"|ENSG00000(210082|211459|212907|228253)"
    r"|ENSMUSG000000(643(3[6-9]|[4-6]\d|7[0-2])|65947)",
    # MALAT1 and NEAT1.
    "nuclear RNA": r"ENSG00000(251562|245532)|ENSMUSG000000(92341|92274)",
}
_PSEUDOGENE = re.compile(r"(.{3,}?)(P\d+|[-.]PS\d*)$")
_RIBOSOMAL_PROTEIN = re.compile(r"RP[LS](P?\d+[AXYL]?\d?|A)$", re.IGNORECASE)


def are_ribosomal_proteins(genes: Iterable[str]) -> np.ndarray:
    """These are ordinary genes one by one. A pattern of them all mostly shows how the RNA was captured."""
    return np.array([_RIBOSOMAL_PROTEIN.match(str(gene)) is not None for gene in genes], bool)


def technical_class(genes: Iterable[str]) -> np.ndarray:
    """Name each gene's class, such as "mitochondrial" or "pseudogene". An ordinary gene gets "".

    Pass all of a table's genes: a name such as FTH1P10 is a pseudogene's only if FTH1 is among them.
    """
    names = [str(gene).upper() for gene in genes]
    known = set(names)
    patterns = [(label, re.compile(pattern)) for label, pattern in [*_PATTERNS.items(), *_IDS.items()]]

    def classify(name: str) -> str:
        for label, pattern in patterns:
            if pattern.match(name):
                return label
        copy = _PSEUDOGENE.match(name)
        return "pseudogene" if copy and copy[1] in known else ""

    return np.array([classify(name) for name in names], dtype=object)
