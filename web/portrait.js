// Load Portrait shows the server's upright sRGB copy of its file, so the mask editor paints on that too.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const SUFFIXES = ".jpg,.jpeg,.jpe,.jfif,.png,.webp,.tif,.tiff,.heic,.heif,.hif,.avif,.gif";

function tell(severity, detail) {
    app.extensionManager.toast.add({ severity, summary: "Load Portrait", detail, life: 10000 });
}

function setUp(node) {
    const [file, painting, upload] = ["file", "image", "upload"].map((name) => node.widgets.find((w) => w.name === name));
    const showValue = file.callback;
    let chosen;

    // ComfyUI's own callback previews whatever the widget holds.
    function show(name) {
        const value = file.value;
        file.value = name;
        showValue.call(file, name);
        file.value = value;
    }

    async function refresh(tellNotes) {
        const name = (chosen = file.value);
        if (!name) return;
        if (painting.value) return show(painting.value);
        const answer = await (await api.fetchApi(`/dgpst/preview?file=${encodeURIComponent(name)}`)).json();
        // By now another workflow may be open, where another node has this id.
        if (name !== file.value || painting.value || node.graph?.getNodeById(node.id) !== node) return;
        if (answer.filename) show(`${answer.filename} [temp]`);
        if (!tellNotes) return;
        if (answer.error) tell("error", answer.error);
        for (const note of answer.notes ?? []) tell("warn", note);
    }

    file.callback = () => {
        if (file.value !== chosen) painting.value = "";
        return refresh(true);
    };
    painting.callback = () => refresh(false);

    // ComfyUI's own file picker offers only what a browser can show.
    upload.callback = () => {
        const picker = Object.assign(document.createElement("input"), { type: "file", accept: SUFFIXES });
        picker.onchange = async () => {
            const body = new FormData();
            body.append("image", picker.files[0]);
            const response = await api.fetchApi("/upload/image", { method: "POST", body });
            if (!response.ok) return tell("error", `The upload failed: ${response.statusText}`);
            const { name } = await response.json();
            if (!file.options.values.includes(name)) file.options.values.push(name);
            file.value = name;
            file.callback(name);
        };
        picker.click();
    };

    // A restart clears the server's copies.
    api.addEventListener("reconnected", () => node.graph && refresh(false));

    // A saved workflow's values are in place by then, and ComfyUI has shown the file itself.
    requestAnimationFrame(() => refresh(false));
}

app.registerExtension({
    name: "DGPST.LoadPortrait",
    nodeCreated(node) {
        if (node.comfyClass === "DGPST_LoadPortrait") setUp(node);
    },
});
