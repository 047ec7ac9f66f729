import math

import pytest
import torch
from scenes import spot_scene
from torch.testing import assert_close

import cvcs_fast as cf
from cvcs_fast.data import Area, density_map, ground_density, image_density


def centroid(density):
    rows, columns = (torch.arange(side) for side in density.shape)
    return torch.stack([density.sum(1) @ rows.float(), density.sum(0) @ columns.float()])


def test_a_person_is_a_gaussian_around_their_exact_place():
    density = density_map(torch.tensor([[20.3, 9.6]]), (40, 30), sigma=2)
    assert_close(centroid(density), torch.tensor([20.3, 9.6]), rtol=0, atol=0.01)
    assert density[20, 10] == pytest.approx(math.exp(-0.25 / 8) / (8 * math.pi), rel=3e-3)


@pytest.mark.parametrize("shape", [(1, 1), (2, 30), (17, 23)])
@pytest.mark.parametrize("sigma", [0.01, 2, 1e4])
def test_the_sum_is_the_count_at_and_past_the_borders(shape, sigma):
    places = torch.cartesian_prod(*(torch.linspace(-2.5, side + 1.5, 7) for side in shape))
    assert density_map(places, shape, sigma).sum() == pytest.approx(49, rel=1e-6)
    assert not density_map(places[:0], shape, sigma).any()


def test_mass_stays_on_counted_cells_unless_none_is_near():
    where = (torch.arange(60) < 10).expand(20, -1)
    density = density_map(torch.tensor([[5, 9.4], [5, 12], [5, 40]]), (20, 60), where=where)
    assert density[:, :10].sum() == pytest.approx(2)
    assert not density[:, 10:30].any()
    assert density.sum() == pytest.approx(3)


def test_each_plane_holds_those_who_stand_in_it():
    grid = cf.GroundGrid([[0, 0, 1.75], [4, 0, 1.75]], 0.5, (20, 12))
    heads = torch.tensor([[-0.25, -0.25, 1], [-0.3, 0, 1], [5, 5, 1], [6.5, 4, 1], [9.75, 9.75, 1]])
    assert ground_density(heads, grid).sum((1, 2)).tolist() == pytest.approx([2, 3])
    alone = ground_density(heads[3:4], grid, sigma=1)[1]
    assert_close(centroid(alone), torch.tensor([8.0, 5]), rtol=0, atol=1e-3)


def test_image_maps_cover_the_picture():
    scene = spot_scene()
    people = scene.people(0)
    assert not people.seen.all()
    assert_close(image_density(people, scene.cameras, (9, 16)).sum((1, 2)), people.seen.sum(1) / 1)

    scene = spot_scene(people=[[1, 0.5, 1.75]])
    density = image_density(scene.people(0), scene.cameras, (45, 80))[0]
    pixel = scene.cameras[0].project([1, 0.5, 1.75])[0].flip(-1).float()
    assert_close(centroid(density), (pixel + 0.5) / 2 - 0.5, rtol=0, atol=0.01)


@pytest.mark.parametrize("angle", [0, 0.3, -2, math.pi / 2])
def test_a_grid_covers_its_area_with_no_row_to_spare(angle):
    area = Area(5e6, -3, 5e6 + 12.2, 7)
    grid = area.grid(0.5, angle=angle)
    places = grid.to_cell(area.lattice(0, 2)[..., :2]).flatten(0, 1)
    spare = places.amin(0) + 0.5, torch.tensor(grid.shape) - 0.5 - places.amax(0)
    assert_close(*spare, rtol=0, atol=1e-6)
    assert -1e-6 < spare[0].min() <= spare[0].max() < 0.5


def test_the_limit_on_cells():
    assert Area(0, 0, 2048, 2048).grid().shape == (4096, 4096)
    with pytest.raises(ValueError, match=r"40,000 by 30,000 cells .* limit is 25,000,000"):
        Area(0, 0, 20_000, 15_000).grid()
