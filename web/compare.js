// ComfyUI draws its compare slider only under Nodes 2.0. This draws it on the classic canvas, for our templates' nodes.
import { app } from "../../scripts/app.js";

const MARGIN = 10;

function setUp(node) {
    const widget = node.widgets.find((w) => w.type === "imagecompare");
    const loaded = {};
    let pointer;

    function picture(side) {
        const address = widget.value?.[side]?.at(-1);
        if (!address) return;
        if (loaded[side]?.address !== address)
            loaded[side] = Object.assign(new Image(), { address, src: address, onload: () => node.setDirtyCanvas(true) });
        return loaded[side].naturalWidth ? loaded[side] : undefined;
    }

    widget.draw = (context, _, nodeWidth, top) => {
        const [before, after] = ["beforeImages", "afterImages"].map(picture);
        const room = [nodeWidth - 2 * MARGIN, node.size[1] - top - MARGIN];
        context.save();
        if (before && after) {
            const scale = Math.min(room[0] / after.width, room[1] / after.height);
            const [width, height] = [after.width * scale, after.height * scale];
            const [x, y] = [(nodeWidth - width) / 2, top + (room[1] - height) / 2];
            const split = Math.min(Math.max((pointer ?? nodeWidth / 2) - x, 0), width);
            context.imageSmoothingQuality = "high";
            context.drawImage(after, x, y, width, height);
            context.beginPath();
            context.rect(x, y, split, height);
            context.clip();
            context.drawImage(before, x, y, width, height);
            context.fillStyle = "white";
            context.fillRect(x + split - 2, y, 2, height);
        } else {
            Object.assign(context, { fillStyle: LiteGraph.WIDGET_SECONDARY_TEXT_COLOR, textAlign: "center" });
            context.fillText("After a run, move the pointer across to compare.", nodeWidth / 2, top + room[1] / 2);
        }
        context.restore();
    };

    node.onMouseMove = (_, [x]) => {
        pointer = x;
        node.setDirtyCanvas(true);
    };
}

app.registerExtension({
    name: "DGPST.Compare",
    nodeCreated(node) {
        if (node.comfyClass !== "ImageCompare") return;
        // The properties arrive later, when the node is loaded or pasted.
        const onConfigure = node.onConfigure;
        node.onConfigure = (...given) => {
            if (node.properties.dgpst_slider) setUp(node);
            return onConfigure?.apply(node, given);
        };
    },
});
